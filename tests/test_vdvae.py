import numpy as np
import pytest
import torch

from stages.model.vdvae import Vdvae, draw_pixels


def with_sine_weights(model):
    for number, (name, tensor) in enumerate(sorted(model.state_dict().items())):
        steps = torch.arange(tensor.numel(), dtype=torch.float64)
        scale = tensor[0].numel() ** 0.5 if name.endswith(".weight") else 2
        tensor.copy_((torch.sin(steps**2 + number) / scale).view(tensor.shape))
    return model.requires_grad_(False)


def test_it_has_the_published_tensors():
    with torch.device("meta"):
        model = Vdvae()
    shapes = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    assert (len(shapes), sum(map(np.prod, shapes.values()))) == (2482, 125_005_860)
    assert shapes["encoder.enc_blocks.59.c2.weight"] == (128, 128, 3, 3)
    assert shapes["encoder.enc_blocks.60.c2.weight"] == (128, 128, 1, 1)
    assert shapes["decoder.dec_blocks.74.prior.c4.weight"] == (544, 128, 1, 1)
    assert shapes["decoder.bias_xs.5"] == (1, 512, 64, 64)
    assert shapes["decoder.out_net.out_conv.weight"] == (100, 512, 1, 1)
    assert sum(model.sizes(31)) == 91_168


def test_it_gives_the_reference_models_values_and_stops_early():
    model = with_sine_weights(Vdvae(16, 2).double())
    ran = []
    model.decoder.dec_blocks[31].prior.register_forward_hook(lambda *_: ran.append(31))
    latents = model.encode(torch.sin(torch.arange(3 * 64 * 64, dtype=torch.float64) / 7).view(1, 3, 64, 64), 31)
    assert not ran
    assert latents.shape == (1, 11_396)
    found = [latents[0, 0], latents[0, -1], latents.sum()]
    assert found == pytest.approx([-0.08397899, -0.18753532, -1602.83746182], abs=1e-6)
    mixtures = model.decode(latents, 31)
    assert ran
    assert [mixtures.mean(), mixtures[0, 10, 5, 9]] == pytest.approx([0.84560688, -2.65610216], abs=1e-6)


def test_pixels_follow_their_mixture():
    mixtures = torch.zeros(1, 100, 64, 64)
    mixtures[:, :10] = -50
    mixtures[:, 3], mixtures[:, 7] = np.log(3), 0  # three to one
    for colour, (mean, lean) in enumerate([(0.5, 0.4), (-0.2, -0.6), (0.1, 0.8)]):
        first = 10 + 30 * colour
        mixtures[:, first + 3], mixtures[:, first + 7], mixtures[:, first + 23] = mean, -3, np.arctanh(lean)
        mixtures[:, first + 10 : first + 20] = -20
    generator = torch.Generator().manual_seed(0)
    pixels = draw_pixels(mixtures, lambda shape: torch.rand(1, *shape, generator=generator))[0].flatten(1) / 127.5 - 1
    likely = pixels[0] > 0
    assert likely.float().mean() == pytest.approx(0.75, abs=0.03)
    assert pixels[:, likely].mean(1).tolist() == pytest.approx([0.5, 0, -0.2], abs=1e-3)
    assert pixels[0, likely].std() == pytest.approx(np.exp(-7) * np.pi / 3**0.5, rel=0.1)
    assert (pixels[:, ~likely] == -1).all()
