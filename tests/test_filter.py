import numpy as np
import pytest
import torch
from helpers import Project, array
from hypothesis import given
from hypothesis import strategies as st

from stages.model.fourier import band_edges, band_of, filter_bands

SIDE = 16


def test_a_grating_is_scaled_by_the_gain_of_its_own_band():
    gains, place = torch.tensor([0.1, 0.2, 0.3, 0.4]), torch.arange(64) * 2 * np.pi / 64
    assert band_edges(64, 64, 4) == [0, 8, 16, 24, 32]
    for down, across, gain in [(0, 1, 0.1), (8, 0, 0.1), (6, 6, 0.2), (-12, 16, 0.3), (0, 32, 0.4), (31, 31, 0.4)]:
        grating = torch.cos(down * place[:, None] + across * place)
        torch.testing.assert_close(
            filter_bands(5 + grating, gains, band_of(64, 64, 4)), 5 + gain * grating, atol=1e-4, rtol=0
        )


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 20))
def test_the_bands_and_the_mean_colour_add_up_to_the_picture(height, width, count):
    images = torch.rand(2, 3, height, width, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    bands, mean = band_of(height, width, count), images.mean((2, 3), keepdim=True)
    assert torch.equal(filter_bands(images, torch.ones(count), bands), images)
    torch.testing.assert_close(filter_bands(images, torch.zeros(count), bands), mean.expand_as(images))
    torch.testing.assert_close(sum(filter_bands(images, one, bands) - mean for one in torch.eye(count)), images - mean)


@pytest.fixture(scope="module")
def textures(tmp_path_factory):
    """Noise pictures, whose four bands are independent and equally strong. The voxels carry the first and third."""
    rng, project = np.random.default_rng(0), Project(tmp_path_factory.mktemp("textures"))
    cycles = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIDE, 1 / SIDE)] * 2))
    spectra = np.fft.fft2(rng.normal(size=(400, SIDE, SIDE)))
    rings = [(low < cycles) & (cycles <= low + 2) for low in (0, 2, 4, 6)]
    parts = [np.fft.ifft2(spectra * ring).real * SIDE / ring.sum() ** 0.5 for ring in rings]
    signal = (parts[0] + parts[2]).reshape(400, -1) @ rng.normal(size=(SIDE**2, 250))
    responses = signal / signal.std() + 0.5 * rng.normal(size=signal.shape)
    np.savez(project.root / "a.npz", responses=responses, pictures=(128 + 15 * sum(parts)).clip(0, 255).astype("u1"))
    project.ok("reconstruct prepare --source a.npz")
    return project


def test_the_default_loss_keeps_the_bands_that_the_voxels_carry(textures):
    (result,) = textures.json("reconstruct run --bands 4")["subjects"]
    gains = np.array(result["redrawn"]["gains"])
    assert gains[[0, 2]].min() > 0.9 and gains[[1, 3]].max() < 0.15
    assert result["differences"]["filtered - unfiltered"]["pixcorr_low"] > 0
    assert result["redrawn"]["cautions"] == []


def test_the_posters_loss_collapses_and_says_so(textures):
    result = textures.ok("reconstruct run --bands 4 --loss poster")
    assert "collapsed" in result.stderr
    (drawn,) = textures.json("reconstruct decode")["artifacts"]
    assert max(drawn["gains"]) < 0.05
    pictures = textures.made("reconstruct decode")
    assert array(pictures, "filtered").std() < 2 and array(pictures, "unfiltered").std() > 15


def test_gains_of_one_are_the_unfiltered_pipeline(textures):
    textures.ok("reconstruct fit --bands 0")
    plain = array(textures.made("reconstruct decode"), "unfiltered")
    textures.ok("reconstruct fit --gains 1 1 1 1 1")
    ones = textures.made("reconstruct decode")
    assert np.array_equal(array(ones, "filtered"), plain) and np.array_equal(array(ones, "unfiltered"), plain)


def test_a_simulated_nsd_subject_keeps_its_low_bands(empty):
    empty.ok("simulate nsd data/nsd --subjects 1 --images 120 --voxels 300 --picture-size 32 --cycles 0-4 --snr 2")
    gains = empty.json("reconstruct fit --bands 4")["artifacts"][0]["gains"]
    assert gains[0] > 0.9 and max(gains[1:]) < 0.6
