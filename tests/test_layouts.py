"""One seed gives the same trials in every layout, so every reader must give the same epochs."""

from pathlib import PurePosixPath

import numpy as np
import pytest
from helpers import TINY, array, manifest
from travel import save_tiny_backbone

EEG = [
    ("bids", "brainvision"),
    *(("custom", layout) for layout in ("brainvision", "edf", "bdf", "eeglab", "fif", "epochs", "numpy")),
]


def preprocessed(project, folder, dataset, options=""):
    """Each split's epochs, with the file name and the content of each row's picture."""
    made = project.made("preprocess", dataset, "--source", folder, options)
    (pictures,) = (
        each
        for each in project.json("status")["artifacts"]
        if each["stage"] == "pictures" and each["state"] == "current"
    )
    content = manifest(project.root / pictures["path"])["sources"]
    return {
        split: (
            array(made, f"{split}_epochs"),
            [(PurePosixPath(image).name, content[image]) for image in array(made, f"{split}_image")],
        )
        for split in ("train", "test")
    }


def assert_same(found, expected, tolerance):
    for split, (epochs, pictures) in expected.items():
        assert found[split][1] == pictures
        np.testing.assert_allclose(found[split][0], epochs, atol=tolerance * epochs.std(), rtol=tolerance)


@pytest.mark.parametrize(("dataset", "layout"), EEG)
def test_a_labs_files_give_the_epochs_of_things_eeg2(empty, simulated, dataset, layout):
    expected = preprocessed(empty, simulated("raw"), "things-eeg")
    rounded_to_16_bits = layout == "edf"
    assert_same(
        preprocessed(empty, simulated(layout, dataset), dataset), expected, 5e-3 if rounded_to_16_bits else 1e-4
    )


@pytest.mark.parametrize("unit", ["seconds", "samples"])
def test_things_eeg1_gives_them_too(empty, simulated, unit):
    """It joins the days into one recording, which then has one whitener."""
    expected = preprocessed(empty, simulated("raw"), "things-eeg", "--whiten none")
    assert_same(preprocessed(empty, simulated(unit, "things-eeg1"), "things-eeg1", "--whiten none"), expected, 1e-4)


@pytest.mark.parametrize(("layout", "tolerance"), [("atm", 1e-6), ("ubp", 2e-3)])
def test_the_meg_releases_agree(empty, simulated, layout, tolerance):
    options = "--channels all --tmax 1"
    expected = preprocessed(empty, simulated("authors", "things-meg"), "things-meg", options)
    assert expected["train"][0].shape == (24, 271, 201)
    assert_same(preprocessed(empty, simulated(layout, "things-meg"), "things-meg", options), expected, tolerance)


@pytest.mark.parametrize("dataset", ["things-meg", "things-eeg1", "bids", "custom"])
def test_each_data_set_runs_through_every_stage(empty, dataset):
    empty.ok("simulate", dataset, f"data/{dataset} --subjects 2", TINY)
    empty.ok("preprocess", dataset)
    empty.ok("saliency --backend fine-grained")
    save_tiny_backbone(empty.root)
    empty.ok("features --backbone timm:test_vit --weights tiny.safetensors")
    empty.ok("train --subject 2 --loso --epochs 1")
    (result,) = empty.json("eval --topk 1 5")["results"]
    assert (result["dataset"], result["n_candidates"], result["simulated"]) == (dataset, 6, True)
    assert len(empty.json("export-bands")["bands"]) == 5
    assert empty.builds("run") == []


@pytest.mark.parametrize(
    ("dataset", "layout"), [("things-meg", "authors"), ("things-eeg1", "seconds"), ("custom", "epochs")]
)
def test_with_nothing_to_do_no_recording_is_opened(empty, simulated, dataset, layout):
    empty.with_data(simulated(layout, dataset), dataset).ok("preprocess", dataset)
    with empty.start("preprocess", dataset, python=["-X", "importtime"]) as process:
        printed, log = process.communicate()
    assert "up to date" in printed
    assert not {"mne", "pandas", "torch"} & {line.split("|")[-1].strip() for line in log.splitlines()}


@pytest.mark.parametrize(("dataset", "layout"), [("things-eeg", "raw"), ("things-meg", "authors")])
def test_epochs_too_large_for_memory_are_summed_on_disk_to_the_same_files(
    empty, simulated, monkeypatch, dataset, layout
):
    command = ("preprocess", dataset, "--source", simulated(layout, dataset))
    expected = manifest(empty.made(*command))["files"]
    monkeypatch.setattr("stages.datasets.stored.MOST_IN_MEMORY", 0)
    assert manifest(empty.made(*command, "--workspace other"))["files"] == expected
