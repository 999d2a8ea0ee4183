"""How close fusing cached features comes to the paper's blend of pixels, on 20 simulated test pictures.

One trained model scores every pair both ways, under the same gate. Then the paper's own model is trained briefly.
Takes about ten minutes.

python examples/pixel_agreement.py PHOTO_FOLDER
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from baselines import clip_input, open_clip_tower
from harness import caia
from tabulate import tabulate
from torch.nn import functional

from stages.features.artifact import PictureRows, picture_rows
from stages.model.ranks import Ranks
from stages.preprocess.artifact import read_epochs
from stages.train.artifact import load_decoder
from stages.workspace.store import Workspace

SMALL_SET = "--layout ubp --subjects 1 --exemplars 1 --test-images 20"
BRIEFLY = "--epochs 3 --batch-size 16 --learning-rate 1e-3"
PLAIN = "--decoder network --regions mean --no-regularise --no-refit"
PAPER = f"--preset paper --image-network frozen --negatives 1 {BRIEFLY}"


def centred_cosine(one, other):
    return functional.cosine_similarity(one - one.mean(0), other - other.mean(0)).mean().item()


@torch.no_grad()
def both_ways(workspace, key):
    """Brain vectors, then picture vectors from features and from pixels: for each query's gate, then an even one."""
    model = workspace.get(key)
    inputs = {name: workspace.get(key) for name, key in model.manifest.inputs.items()}
    decoder, tower = load_decoder(model), open_clip_tower()
    test = read_epochs(inputs["test"], "test", model.info["channels"])
    pixels = PictureRows(workspace.get(inputs["features"].manifest.inputs["saliency"]), inputs["pictures"])
    features, pairs = (
        torch.from_numpy(rows.read(rows.rows_of(test.images))).float() for rows in (picture_rows(inputs), pixels)
    )
    embeddings = decoder.embed(decoder.align(torch.from_numpy(test.signals)))
    gates = (decoder.gallery(decoder.coder(features)).keys @ decoder.gate.queries(embeddings).T).sigmoid()

    def vectors(regions):
        return decoder.picture_map((regions.mean(1) - decoder.coder.mean) / decoder.coder.spread)

    def from_features(share):
        return vectors(torch.lerp(features[:, 1], features[:, 0], share[:, :, None]))

    def from_pixels(share):
        share = functional.interpolate(share.view(-1, 1, 4, 4), 224, mode="bilinear")
        maps = tower.layer3(
            tower.layer2(tower.layer1(tower.stem(clip_input(torch.lerp(pairs[:, 1], pairs[:, 0], share)))))
        )
        return vectors(functional.adaptive_avg_pool2d(maps, 4).flatten(2).mT)

    shares = [*gates.unbind(2), torch.full(gates.shape[:2], 0.5)]
    return decoder.brain_map(embeddings), *(
        torch.stack([way(share) for share in shares]) for way in (from_features, from_pixels)
    )


def row(path, ranks):
    return {
        "path": path,
        "top-1 %": 100 * np.mean(ranks <= 1),
        "top-5 %": 100 * np.mean(ranks <= 5),
        "mean rank": np.mean(ranks),
    }


def trained(folder, options):
    caia(folder, "train", *options.split())
    (result,) = caia(folder, "eval")["results"]
    return result["run"], np.array(result["ranks"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        caia(
            scratch,
            "simulate",
            "things-eeg",
            "data/things-eeg",
            *SMALL_SET.split(),
            "--images",
            Path(sys.argv[1]).resolve(),
        )
        caia(scratch, "features", "--layer", "stage3")
        key, ranks = trained(scratch, PLAIN)
        brain, cached, blended = both_ways(Workspace(Path(scratch, "caia-workspace")), key)
        scores = [functional.cosine_similarity(brain[:, None], way[:-1], dim=2).numpy() for way in (cached, blended)]
        gate_alone = [(way[:-1] - way[-1]).flatten(0, 1) for way in (cached, blended)]
        print(f"centred cosine: {centred_cosine(cached[:-1].flatten(0, 1), blended[:-1].flatten(0, 1)):.3f}")
        print(f"of the part that the gate changes: {centred_cosine(*gate_alone):.3f}")
        print(f"correlation of the scores: {np.corrcoef(scores[0].ravel(), scores[1].ravel())[0, 1]:.3f}", flush=True)
        rows = [row("cached fusion", ranks), row("its gate on pixels", Ranks.of(scores[1]).rank())]
        rows += [
            row(options, trained(scratch, options)[1]) for options in (f"--preset full-second {PLAIN} {BRIEFLY}", PAPER)
        ]
    print(tabulate(rows, headers="keys", tablefmt="github"))
