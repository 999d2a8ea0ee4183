"""Ridge at the size of an NSD subject, on random numbers: caia beside scikit-learn and himalaya.

    python examples/ridge_benchmark.py [--scale 0.2]

It needs himalaya, 6 GB of disk and 8 GB of memory. A narrow VDVAE with random weights stands in for the published one:
it has the same 91,168 latents. The latents themselves are made up, because encoding is not what is measured.
himalaya is timed once, on a slice of the latents, so its figure is only a lower bound.
"""

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from harness import caia, command, measured, timed
from himalaya.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from stages.model.vdvae import Vdvae
from stages.pipeline.choices import Choices
from stages.pipeline.redrawing import Redrawing
from stages.reconstruct.prepare.artifact import read_digests, read_responses
from stages.reconstruct.ridge import Regression, Targets
from stages.workspace.arrays import Layout, create_array, open_array, write_arrays
from stages.workspace.rows import BLOCK
from stages.workspace.store import Workspace

TRAIN, TEST, VOXELS, LATENTS, ALPHA, CAUSES = 8859, 982, 15724, 91168, 50_000, 64
SLICES = (256, 2304)  # the peers are timed on these many targets
rng = np.random.default_rng(0)


def caused(causes, effects):
    return causes @ effects + rng.random((len(causes), effects.shape[1]), np.float32) - np.float32(0.5)


def make_workspace(folder, scale):
    """Returns the prepared and latents artifacts."""
    causes = {split: rng.normal(size=(int(rows * scale), CAUSES)) for split, rows in (("train", TRAIN), ("test", TEST))}
    tuning, coding = (rng.normal(0, 0.005, (CAUSES, width)).astype("f4") for width in (int(VOXELS * scale), LATENTS))
    os.chdir(folder)
    (folder / "data").mkdir()
    for split, each in causes.items():
        np.save(folder / f"data/{split}_responses.npy", caused(each.astype("f4"), tuning))
        np.save(folder / f"data/{split}_pictures.npy", rng.integers(0, 256, (len(each), 16, 16, 3), np.uint8))
    torch.manual_seed(0)
    torch.save({name: tensor / 4 for name, tensor in Vdvae(width=4).state_dict().items()}, folder / "narrow.th")
    (folder / "caia.toml").write_text('[encode]\nweights = "narrow.th"')
    caia(folder, "reconstruct", "prepare", "--source", "data")

    def made_up(job):
        write_arrays(job.out, picture=read_digests(job.inputs["prepared"], "train"))
        array = create_array(job.out, "latents", len(causes["train"]), Layout((LATENTS,), np.float32), BLOCK)
        for start in range(0, len(causes["train"]), 512):
            array[start : start + 512] = caused(causes["train"][start : start + 512].astype("f4"), 5 * coding)
        return {"latent_model": "vdvae", "n_latents": LATENTS}

    workspace = Workspace(folder / "caia-workspace")
    plan = Redrawing(workspace, Choices(workspace))
    return workspace.ensure(plan.prepared["sub-01"]), workspace.ensure(replace(plan.latents("sub-01"), build=made_up))


def with_caia(train, test, latents):
    regression, targets = Regression(train, np.arange(len(train))), Targets(latents)
    return regression.predict(test, targets, regression.fit(targets, ALPHA))[:, : SLICES[-1]].copy()


def with_peer(model, train, test, targets, dtype):
    train, test = train.astype(dtype), test.astype(dtype)
    mean, spread = train.mean(0), train.std(0, ddof=1)
    return model.fit((train - mean) / spread, targets).predict((test - mean) / spread)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="shrinks the rows and voxels, not the latents")
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with ProcessPoolExecutor(1, get_context("spawn")) as apart:  # a child's peak memory starts from its parent's
            prepared, latents = apart.submit(make_workspace, folder, scale).result()
        for stage, what in (("fit --bands 0", "choosing alpha, rescaling"), ("decode", "with the narrow decoder")):
            seconds, gigabytes = measured(command("reconstruct", *stage.split()), folder)
            print(f"caia reconstruct {stage} ({what}): {seconds:.1f} s, {gigabytes:.2f} GB", flush=True)
        train, test = (read_responses(prepared, split) for split in ("train", "test"))
        ours, predicted = timed(with_caia, train, test, stored := open_array(latents.path, "latents"))
        some = stored[:, : SLICES[-1]]
    print(f"{train.shape[0]:,} x {train.shape[1]:,} voxels to {LATENTS:,} latents, alpha {ALPHA:,}; fit and predict:")
    print(f"caia, all latents, read from disk: {ours:.1f} s", flush=True)

    def gap(theirs):
        return f"differs by at most {np.abs(theirs - predicted).max() / predicted.std():.1e} of the predictions' spread"

    # Brain-Diffuser's voxels are float64, and it leaves the solver to scikit-learn.
    (few, _), (more, theirs) = (timed(with_peer, Ridge(ALPHA), train, test, some[:, :n], "f8") for n in SLICES)
    whole = few + (more - few) * (LATENTS - SLICES[0]) / (SLICES[1] - SLICES[0])
    print(f"scikit-learn: {few:.1f} s for {SLICES[0]:,} latents, {more:.1f} s for {SLICES[1]:,}; {gap(theirs)}")
    print(f"  extrapolated to all: {whole:.0f} s, {whole / ours:.1f}x caia's time", flush=True)
    seconds, theirs = timed(with_peer, KernelRidge(ALPHA, fit_intercept=True), train, test, some, "f4")
    print(
        f"himalaya, float32: {seconds:.1f} s for {SLICES[1]:,} latents alone, {seconds / ours:.1f}x caia's time for all"
    )
    print(f"  {gap(theirs)}")


if __name__ == "__main__":
    main()
