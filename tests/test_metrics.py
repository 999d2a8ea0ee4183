import csv
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from metrics_benchmark import ours, plain
from pictured import save_pairs, scenes
from PIL import Image
from scipy import stats

from stages.reconstruct.metrics import measure
from stages.reconstruct.metrics.correlation import correlations, two_way
from stages.reconstruct.metrics.folders import whole_picture

SCORE = "reconstruct eval --pictures mine --truth seen"
WITH_NETWORKS = ("alexnet2", "alexnet5", "inception", "clip", "effnet", "swav")
PROTOCOLS = pytest.mark.parametrize("protocol", ["mindeye", "brain-diffuser"])
sides = st.integers(8, 600)


@PROTOCOLS
@settings(max_examples=8)
@given(st.tuples(sides, sides), st.tuples(sides, sides), st.sampled_from([1, 4, 32]))
def test_pixcorr_and_ssim_equal_numpys_and_scikit_images(protocol, one, other, faintness):
    redrawn, seen = scenes(1, one)[0] // faintness, 255 - (255 - scenes(1, other)[0]) // faintness
    assert ours(redrawn, seen, protocol) == pytest.approx(plain(redrawn, seen, protocol), abs=1e-5)


@given(st.integers(2, 12), st.integers(3, 9000), st.integers(0, 99))
def test_correlations_equal_numpys(rows, width, seed):
    a, b = np.random.default_rng(seed).normal(5, 1, (2, rows, width)).astype(np.float32)
    assert correlations(a, b) == pytest.approx(np.corrcoef(a, b)[:rows, rows:], abs=1e-5)


def test_two_way_counts_strictly_lower_correlations_along_each_reconstructions_row():
    r = np.array([[0.5, 0.5, 0.1], [0.9, 0.2, 0.3], [0.0, 0.1, 0.15]])
    assert two_way(r).tolist() == [0.5, 0, 1]


@PROTOCOLS
def test_a_folder_is_scored_pair_by_pair(empty, protocol):
    seen = scenes(4, (40, 40))
    mine = seen // 2 + scenes(4, (40, 40), seed=1) // 2
    save_pairs(empty.root, mine, seen)
    found = empty.json(SCORE, "--csv each.csv --protocol", protocol)
    pixcorr, ssim = np.transpose([plain(*pair, protocol) for pair in zip(mine, seen, strict=True)])
    assert (found["protocol"], found["n_pictures"]) == (protocol, 4)
    assert (found["pixcorr"], found["ssim"]) == pytest.approx((pixcorr.mean(), ssim.mean()), abs=1e-5)
    interval = stats.ttest_1samp(ssim, 0).confidence_interval()
    assert (found["ssim_low"], found["ssim_high"]) == pytest.approx(interval, abs=1e-5)
    own = np.corrcoef(mine.reshape(4, -1), seen.reshape(4, -1))[:4, 4:]
    assert found["pixel_correlation"] == pytest.approx(own.diagonal().mean(), abs=1e-5)
    with open(empty.root / "each.csv") as file:
        assert [float(row["ssim"]) for row in csv.DictReader(file)] == pytest.approx(ssim, abs=1e-5)
    assert not empty.workspace.exists()


def test_a_metric_without_its_network_is_null_with_the_reason_and_nothing_heavy_is_imported(empty):
    save_pairs(empty.root, *[scenes(2)] * 2)
    out, log = empty.start(SCORE, "--json", python=["-X", "importtime"]).communicate()
    found = json.loads(out)
    assert [found[name] for name in WITH_NETWORKS] == [None] * 6
    assert tuple(found["not_computed"]) == WITH_NETWORKS
    assert "alexnet-owt-7be5be79.pth" in found["not_computed"]["alexnet2"]
    assert [found[name] for name in ("pixcorr", "ssim", "pixel_two_way")] == pytest.approx([1, 1, 1], abs=1e-6)
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "cv2" in imported and imported.isdisjoint({"torch", "skimage"})
    assert empty.ok(SCORE).stdout.count("is not computed") == 6


@pytest.mark.parametrize("guess", [scenes(1, seed=5)[0], np.full((32, 32, 3), 77, np.uint8)], ids=["scene", "blank"])
def test_identical_reconstructions_score_chance(empty, guess):
    save_pairs(empty.root, [guess] * 7, scenes(7))
    found = empty.json(SCORE)
    assert found["pixel_two_way"] == pytest.approx(0.5)
    assert (found["pixcorr"] == 0) == (guess.std() == 0)


def test_a_repeated_true_picture_is_no_wrong_answer(empty):
    seen = list(scenes(3, (64, 64))[[0, 1, 2, 0, 0]])
    seen[4] = np.asarray(Image.fromarray(seen[4]).resize((50, 50)))
    save_pairs(empty.root, [seen[row] for row in (4, 1, 2, 0, 0)], seen)
    found = empty.json(SCORE)
    assert (found["pixel_two_way"], found["cautions"]) == (1, [])
    save_pairs(empty.root, [seen[0]] * 5, seen)
    assert empty.json(SCORE)["pixel_two_way"] == pytest.approx(0.5)


def test_one_pair_has_no_identification(empty):
    save_pairs(empty.root, scenes(1), scenes(1))
    found = empty.json(SCORE)
    assert found["pixel_two_way"] is None and "two different" in found["not_computed"]["pixel_two_way"]
    assert found["pixel_correlation"] == pytest.approx(1)


def test_files_pair_by_name_however_they_were_saved(empty):
    grey = scenes(3)[..., 0]
    save_pairs(empty.root, [], grey)
    Image.fromarray(grey[0]).convert("RGBA").save(empty.root / "mine/0.PNG")
    Image.fromarray(grey[1].astype(np.uint16) * 257).save(empty.root / "mine/1.tiff")
    Image.fromarray(grey[2]).convert("RGB").save(empty.root / "mine/2.bmp")
    for leftover in ("._0.png", "Thumbs.db"):
        (empty.root / "mine" / leftover).write_text("x")
    assert empty.json(SCORE)["ssim"] == pytest.approx(1, abs=1e-6)


@given(st.integers(1, 40), st.integers(1, 40), st.booleans())
def test_a_picture_is_read_whole_and_upright(tmp_path_factory, height, width, turned):
    picture, path, exif = scenes(1, (height, width))[0], tmp_path_factory.getbasetemp() / "whole.png", Image.Exif()
    exif[0x0112] = 6 if turned else 1
    Image.fromarray(np.rot90(picture, int(turned))).save(path, exif=exif)
    assert np.array_equal(whole_picture(path), picture)


def test_bad_folders_are_refused(empty, monkeypatch):
    assert "mine is not a folder" in empty.fails(SCORE)
    save_pairs(empty.root, [], scenes(3))
    assert "no pictures in mine" in empty.fails(SCORE)
    save_pairs(empty.root, scenes(2), [])
    (empty.root / "mine/extra.png").write_text("no picture")
    assert "seen has no match for extra.png, and mine has no match for 2.png" in empty.fails(SCORE)
    (empty.root / "mine/extra.png").rename(empty.root / "mine/2.png")
    assert "Cannot read the picture" in empty.fails(SCORE)
    assert "go together" in empty.fails("reconstruct eval --pictures mine")
    assert "choose from mindeye, brain-diffuser" in empty.fails(SCORE, "--protocol best")
    assert "nowhere is not a folder" in empty.fails(SCORE, "--weights nowhere")
    monkeypatch.setattr(measure, "MOST_PAIRS", 2)
    assert "the limit is 2" in empty.fails(SCORE)
    (empty.root / "mine/2.jpg").touch()
    assert "have the same name" in empty.fails(SCORE)
