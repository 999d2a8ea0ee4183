import shutil
import tracemalloc

import nibabel
import numpy as np
import pytest
from helpers import Project, array, first, manifest
from nsd_benchmark import plain_means
from PIL import Image

from stages.datasets.fmri.betas import read_betas
from stages.datasets.fmri.containers import variable
from stages.datasets.fmri.pixels import PictureArray
from stages.pipeline.choices import Choices
from stages.pipeline.preparing import prepared_steps
from stages.reconstruct.origin import is_as_published
from stages.workspace.store import Workspace

SMALL = "--images 40 --exemplars 2 --test-images 6 --subjects 2 --voxels 30 --picture-size 32"
PREPARE = "reconstruct prepare --subject 2"
SPLITS = ("train", "test")


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("nsd"))
    for layout in ("raw", "brain-diffuser", "algonauts"):
        project.ok("simulate nsd", layout, "--layout", layout, SMALL)
    return project.root


@pytest.fixture
def raw(empty, layouts):
    return empty.with_data(layouts / "raw", "nsd")


def steps_of(project):
    workspace = Workspace(project.workspace)
    return prepared_steps(workspace, Choices(workspace))


@pytest.mark.parametrize("scans", [2, 4])
def test_raw_rows_are_those_of_a_plain_script(raw, scans):
    made = raw.made(PREPARE, "--scans", scans)
    for split, means in zip(SPLITS, plain_means(raw.data, 2, scans, shared=6), strict=True):
        assert array(made, f"{split}_image").tolist() == [f"nsd-{image:05d}" for image in means]
        np.testing.assert_allclose(array(made, f"{split}_responses"), np.array([*means.values()]) / 300, rtol=1e-6)
    assert {"layout": "raw", "scans": scans, "simulated": True}.items() <= manifest(made)["info"].items()


def test_every_layout_gives_the_same_rows(raw, layouts):
    made, processed, surface = (
        raw.made(PREPARE, "--source", layouts / name) for name in ("raw", "brain-diffuser", "algonauts")
    )
    scored = plain_means(raw.data, 2, 4, 6, lambda scan: (scan - scan.mean(0)) / scan.std(0))
    for split, means in zip(SPLITS, scored, strict=True):
        for other, names in {processed: "picture small responses captions", surface: "picture small image"}.items():
            for name in names.split():
                np.testing.assert_array_equal(array(other, f"{split}_{name}"), array(made, f"{split}_{name}"))
        np.testing.assert_allclose(array(surface, f"{split}_responses"), [*means.values()], atol=1e-6)
    assert all(manifest(each)["info"]["simulated"] for each in (processed, surface))


def test_algonauts_without_the_design_says_that_its_split_differs(empty, layouts):
    empty.with_data(layouts / "algonauts/subj02", "subj02")
    (info,) = empty.json("reconstruct prepare --source data/subj02")["artifacts"]
    assert (info["subject"], info["n_train"], info["n_test"]) == ("sub-02", 41, 5)
    assert "nsd_expdesign.mat" in info["cautions"][-1]
    first(empty.data, "*.png").unlink()
    assert "has 46 rows" in empty.fails("reconstruct prepare --source data/subj02")


@pytest.mark.parametrize(("name", "dtype"), [("scaled.nii.gz", "i2"), ("plain.nii", ">f4")])
def test_betas_equal_nibabels(tmp_path, name, dtype):
    random = np.random.default_rng(0)
    mask, header = random.random((3, 5, 4)) > 0.5, nibabel.Nifti1Header(endianness=np.dtype(dtype).byteorder)
    header.set_data_dtype(dtype)
    nibabel.Nifti1Image(random.normal(5, 2, (3, 5, 4, 6)), np.eye(4), header).to_filename(tmp_path / name)
    expected = nibabel.load(tmp_path / name).get_fdata()[mask].T
    np.testing.assert_allclose(read_betas(tmp_path / name, mask), expected, atol=1e-5)


def test_a_large_picture_file_is_not_loaded(tmp_path):
    np.lib.format.open_memmap(tmp_path / "stim.npy", "w+", "f8", (70, 425, 425, 3))[69] = 200
    tracemalloc.start()
    picture = PictureArray(variable(tmp_path / "stim.npy", dimensions=4))(69)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (picture == 200).all() and peak < 20e6


def test_damaged_releases_get_one_clear_error(raw, layouts):
    scan = first(raw.data / "nsddata_betas/ppdata/subj02", "*03.nii.gz")
    content, image = scan.read_bytes(), nibabel.load(scan)
    volumes = np.asarray(image.dataobj)
    for damaged in (content[:-300], content[:-8] + bytes(4) + content[-4:]):
        scan.write_bytes(damaged)
        assert f"Cannot read {scan}" in raw.fails(PREPARE)
    for wrong, message in [(volumes[1:], "but the mask has"), (volumes[..., 1:], "in equal scans")]:
        nibabel.Nifti1Image(wrong, image.affine).to_filename(scan)
        assert message in raw.fails(PREPARE)
    scan.unlink()
    assert "give --scans 2" in raw.fails(PREPARE)
    assert "check --roi" in raw.fails(PREPARE, "--scans 2 --roi V1")
    assert "one of: sub-01, sub-02" in raw.fails("reconstruct prepare --subject 5")
    assert "holds the layout nsd, not algonauts" in raw.fails("reconstruct prepare algonauts")
    path = first(raw.with_data(layouts / "brain-diffuser", "other").data, "nsd_test_fmri*2.npy")
    np.save(path, np.load(path)[1:])
    assert "has 5 rows, but" in raw.fails(PREPARE, "--source data/other")


def test_an_interrupted_build_goes_on_where_it_stopped(raw, monkeypatch):
    whole = raw.made(PREPARE)
    files = manifest(whole)["files"]
    shutil.rmtree(whole)
    read, asked = PictureArray.__call__, []

    def stopping(*_):
        raise OSError("The disk is full")

    with monkeypatch.context() as patched:
        patched.setattr("stages.reconstruct.prepare.build.copied_rows", stopping)
        assert raw.run(PREPARE).exit_code == 1
    monkeypatch.setattr("stages.datasets.fmri.nsd.read_betas", None)
    monkeypatch.setattr(PictureArray, "__call__", lambda self, number: asked.append(number) or read(self, number))
    assert manifest(raw.made(PREPARE))["files"] == files and len(set(asked)) == 2


def test_keys_follow_content_and_outlive_the_source(raw):
    made = raw.made(PREPARE)
    raw.data.rename(raw.root / "moved")
    assert [step.key for step in steps_of(raw)] == [made.name]
    assert raw.builds(PREPARE) == [] and "There is no" in raw.fails(PREPARE, "--source absent")
    assert raw.builds(PREPARE, "--source moved") == []
    np.save(path := first(raw.root / "moved", "COCO*"), np.load(path)[::-1])
    assert raw.builds(PREPARE, "--source moved") == ["prepared"]


def test_only_prepare_moves_to_less_data(raw):
    def keys():
        return [step.key for step in steps_of(raw)]

    made = [each["key"] for each in raw.json("reconstruct prepare")["artifacts"]]
    betas = raw.data.rename(raw.root / "moved") / "nsddata_betas/ppdata"
    assert raw.builds("reconstruct prepare --source moved") == []
    first(betas / "subj02", "*04.nii.gz").unlink()
    assert keys() == made
    shutil.rmtree(betas / "subj01")
    assert keys() == made
    (fewer,) = raw.json("reconstruct prepare --source moved")["artifacts"]
    assert fewer["scans"] == 3 and keys() == [fewer["key"]]
    first(betas / "subj02", "*03.nii.gz").unlink()
    raw.ok("clean --all --yes")
    assert (raw.workspace / "artifacts/prepared" / fewer["key"]).exists()
    shutil.rmtree(raw.root / "moved")
    assert keys() == [fewer["key"]]


def test_results_say_which_responses_they_are_for(raw):
    words, facts = "layout raw, scans 3, roi nsdgeneral", {"layout": "raw", "scans": 3, "roi": "nsdgeneral"}
    assert words in raw.ok("reconstruct run --subject 1 --scans 3 --bands 0 --components 2").stdout
    (result,) = raw.json("reconstruct run")["subjects"]
    assert facts.items() <= result.items() and facts.items() <= result["redrawn"].items()
    assert words in (raw.root / raw.json("reconstruct report")["report"]).read_text(encoding="utf-8")
    usual = facts | {"scans": 37, "simulated": False}
    assert is_as_published(usual)
    assert not any(is_as_published(usual | other) for other in ({"layout": "algonauts"}, {"scans": 3}, {"roi": "V1"}))


def test_voxels_carry_only_the_chosen_frequencies(empty):
    (empty.root / "noise").mkdir()
    for number, picture in enumerate(np.random.default_rng(0).integers(0, 256, (9, 224, 224, 3), np.uint8)):
        Image.fromarray(picture).save(empty.root / f"noise/{number}.png")
    options = (
        "--layout brain-diffuser --subjects 1 --voxels 100 --picture-size 64 --snr 100 --exemplars 12 --images noise"
    )
    empty.ok("simulate nsd data/nsd --cycles 8-9", options)
    made = empty.made("reconstruct prepare")
    spectra, responses = np.fft.fft2(array(made, "train_small").mean(-1)), array(made, "train_responses")
    steps = np.fft.fftfreq(64, 1 / 64)
    radius, responses = np.hypot(steps[:, None], steps), responses - responses.mean(0)

    def explained(low):
        ring = spectra[:, (low < radius) & (radius <= low + 1)]
        ring = np.c_[ring.real, ring.imag, np.ones(len(ring))]
        return 1 - np.var(responses - ring @ np.linalg.lstsq(ring, responses, 1e-8)[0]) / np.var(responses)

    assert explained(8) > 0.88 and max(explained(7), explained(9)) < 0.8


def test_options_of_the_other_kind_of_simulation_are_refused(empty):
    assert "--band does not apply to nsd" in empty.fails("simulate nsd out --band alpha")
    assert "--voxels does not apply" in empty.fails("simulate things-eeg out --voxels 50")
    assert "give ranges such as" in empty.fails("simulate nsd out --cycles 8-4")


def test_inspect_points_to_the_command_that_reads_fmri(raw):
    assert "caia reconstruct prepare" in raw.fails("inspect data/nsd")
