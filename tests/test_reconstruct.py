import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SHARED, Project, array, manifest, needs_shared
from PIL import Image
from scipy.io import savemat
from sklearn.linear_model import Ridge
from test_vdvae import with_sine_weights

from stages.model.vdvae import Vdvae
from stages.reconstruct import gains, pca

POSTER = Path(__file__).parents[1] / "examples/poster.toml"
VOXELS = 90


def study(train=40, test=5):
    rng = np.random.default_rng(0)
    pictures = rng.integers(60, 200, (train + test, 2, 2, 3), np.uint8).repeat(6, 1).repeat(6, 2)
    responses = pictures.reshape(len(pictures), -1) @ rng.normal(size=(432, VOXELS))
    responses += rng.normal(0, 2000, responses.shape)
    responses[:, 3], responses[:, 4] = 7, np.nan
    whole = {"responses": responses, "pictures": pictures}
    return {
        f"{split}_{name}": each[rows]
        for name, each in whole.items()
        for split, rows in (("train", slice(train)), ("test", slice(train, None)))
    }


def prepared(project, arrays):
    np.savez(project.root / "a.npz", **arrays)
    project.ok("reconstruct prepare --source a.npz")
    return project


@pytest.fixture(scope="module")
def _run_once(tmp_path_factory):
    project = prepared(Project(tmp_path_factory.mktemp("redrawn")), study())
    project.ok("reconstruct run")
    return project


@pytest.fixture
def done(_run_once, empty):
    shutil.copytree(_run_once.root, empty.root, dirs_exist_ok=True)
    return empty


def read_pictures(folder):
    return np.array([Image.open(path) for path in sorted(folder.iterdir())])


def near(pictures, others):
    return np.abs(pictures.astype(float) - others).max() <= 1


def test_without_the_filter_it_is_ridge_to_pixels(done):
    done.ok("reconstruct fit --bands 0 --alpha 30 --weighting none")
    arrays = study()
    train, test = (np.delete(arrays[f"{split}_responses"], [3, 4], 1) for split in ("train", "test"))
    mean, spread = train.mean(0), train.std(0, ddof=1)
    model = Ridge(30).fit((train - mean) / spread, arrays["train_pictures"].reshape(40, -1))
    drawn = array(done.made("reconstruct decode"), "unfiltered")
    assert near(drawn.reshape(5, -1), model.predict((test - mean) / spread).clip(0, 255))


def test_test_data_shape_nothing(done):
    before, arrays = done.made("reconstruct decode"), study()
    arrays["test_responses"][1:] *= -50
    arrays["test_pictures"] = 255 - arrays["test_pictures"]
    after = prepared(done, arrays).made("reconstruct decode")
    assert before != after and manifest(before)["info"] == manifest(after)["info"]
    for name in ("filtered", "unfiltered"):
        assert np.array_equal(array(before, name)[0], array(after, name)[0])
        assert not near(array(before, name)[1], array(after, name)[1])


def test_one_new_response_gives_the_picture_that_it_gets_among_others(done):
    done.ok("reconstruct fit --rescale held-out")
    done.ok("reconstruct decode --out all")
    responses = study()["test_responses"]
    assert np.array_equal(read_pictures(done.root / "all/seen"), study()["test_pictures"])
    np.save(done.root / "one.npy", responses[2])
    savemat(done.root / "two.mat", {"other": responses[:1], "today": responses[2:4].T})
    for given, rows in (("one.npy", [2]), ("two.mat --key today", [2, 3])):
        for name, folder in done.json("reconstruct decode --responses", given)["folders"].items():
            assert near(read_pictures(done.root / folder), read_pictures(done.root / "all" / name)[rows])
    assert "--key" in done.fails("reconstruct decode --responses two.mat")
    assert "longer set" in done.fails("reconstruct decode --responses one.npy --out all")
    np.save(done.root / "grid.npy", responses.reshape(5, 9, 10))
    savemat(done.root / "grid.mat", {"today": np.moveaxis(responses.reshape(5, 9, 10), 0, -1)})
    for given in ("grid.npy", "grid.mat"):
        done.ok("reconstruct decode --out grid --responses", given)
        assert near(read_pictures(done.root / "grid/filtered"), read_pictures(done.root / "all/filtered"))


def test_exports_pass_neither_for_data_nor_for_those_of_another_fit(done):
    done.ok("reconstruct prepare --source .")
    done.ok("reconstruct decode --out o")
    done.ok("reconstruct report --out page.html")
    assert "40 of 40 training rows" in (done.root / "page.html").read_text(encoding="utf-8")
    assert done.builds("reconstruct decode --out o") == []
    done.ok("reconstruct fit --bands 0")
    assert str(Path("o/filtered")) in done.fails("reconstruct decode --out o")
    shutil.rmtree(done.root / "o/filtered")
    done.ok("reconstruct decode --out o")
    (done.root / "mine/seen").mkdir(parents=True)
    (done.root / "mine/seen/notes.txt").touch()
    assert "did not write" in done.fails("reconstruct decode --out mine")


@pytest.mark.parametrize(
    ("responses", "expected"),
    [(np.ones((2, 89)), "rows of 90 values"), (np.ones((0, 90)), "rows of 90"), (np.full(90, np.nan), "mostly NaN")],
)
def test_unusable_new_responses_are_refused(_run_once, tmp_path, responses, expected):
    np.save(tmp_path / "new.npy", responses)
    assert expected in _run_once.fails("reconstruct decode --responses", tmp_path / "new.npy")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("fit --bands 3 --gains 1 1", "2 gains for 3 bands"),
        ("fit --gains 1 2", "gains cannot be '2'"),
        ("fit --loss mse", "yardstick, poster"),
        ("decode --subject 2", "not sub-02"),
        ("decode --responses absent.npy", "not a file"),
        ("encode --model vdvae", "imagenet64-iter-1600000-model-ema.th"),
        ("encode --weights absent.th", "no weights file"),
    ],
)
def test_bad_options_are_refused(_run_once, command, expected):
    assert expected in _run_once.fails("reconstruct", command)


def test_only_what_changed_is_rebuilt_and_status_and_clean_follow(done):
    assert done.builds("reconstruct run") == []
    status = done.json("status")
    assert {each["state"] for each in status["artifacts"]} == {"current"}
    assert (status["missing"], status["problem"]) == ([], None)
    (done.root / "caia.toml").write_text("[fit]\nbands = 4")
    assert "bands was 8, now 4" in (result := done.ok("status")).stdout and "reconstruct run" in result.stderr
    assert "reconstruct run" in done.fails("reconstruct report")
    assert done.builds("reconstruct run") == ["filter", "filtered", "fit", "quality", "redrawn"]

    def cleaned(options):
        return sorted(each["stage"] for each in done.json("clean --yes", options)["artifacts"])

    assert cleaned("") == ["quality", "redrawn"]
    assert cleaned("--models") == ["filter", "filtered", "fit"]
    (done.root / "a.npz").unlink()
    assert "prepared" not in cleaned("--all --models")
    assert "redrawn" in done.builds("reconstruct run")


def test_encoding_and_learning_gains_resume(done, monkeypatch):
    done.ok("reconstruct encode --components 2")
    expected = done.json("reconstruct fit")["artifacts"][0]["gains"]
    for stage in ("latents", "filter", "filtered", "fit"):
        shutil.rmtree(done.workspace / "artifacts" / stage)
    calls = []

    def killed_at(count, real):
        def work(*arguments):
            calls.append(arguments)
            if len(calls) == count:
                raise KeyboardInterrupt
            return real(*arguments)

        return work

    with monkeypatch.context() as patch:
        patch.setattr(pca.PcaCoder, "encode", killed_at(2, pca.PcaCoder.encode))
        assert done.run("reconstruct encode --components 2").exit_code
        assert "latents sub-01: resuming" in done.ok("reconstruct encode --components 2").stderr
        assert [len(call[2]) for call in calls] == [32, 8, 8]
    calls.clear()
    monkeypatch.setattr(gains, "keep_json", killed_at(3, gains.keep_json))
    assert done.run("reconstruct fit").exit_code
    fit = done.made("reconstruct fit")
    assert manifest(fit)["info"]["gains"] == expected
    passes = manifest(next(done.workspace.glob("artifacts/filter/*")))["info"]["losses"]
    assert len(calls) == len(passes) + 1


def narrow_checkpoint(path, change=lambda state: state):
    state = {f"module.{name}": 0.7 * tensor for name, tensor in with_sine_weights(Vdvae(8, 1)).state_dict().items()}
    torch.save(change(state), path)
    return path


def test_the_vdvae_runs_every_stage_and_gradients_reach_the_gains(empty):
    encode = "reconstruct encode --layers 8 --weights", narrow_checkpoint(empty.root / "v.th")
    means = array(prepared(empty, study(4, 2)).made(*encode, "--posterior mean"), "latents")
    (fit,) = empty.json("reconstruct fit --bands 2 --loss poster --filter-steps 2")["artifacts"]
    assert (fit["n_latents"], fit["rescale"], fit["weighting"]) == (2 + 4 * 16 + 2 * 64, "held-out", "none")
    losses = manifest(next(empty.workspace.glob("artifacts/filter/*")))["info"]["losses"]
    assert min(fit["gains"]) < 0.9 and min(losses) < losses[0]
    assert array(empty.made(*encode), "latents").std(0).mean() > 2 * means.std(0).mean()
    empty.ok("reconstruct fit --gains 1 1")
    drawn = empty.made("reconstruct decode")
    assert array(drawn, "filtered").shape == (2, 64, 64, 3)
    assert np.array_equal(array(drawn, "filtered"), array(drawn, "unfiltered"))
    np.save(empty.root / "one.npy", study(4, 2)["test_responses"][1])
    empty.ok("reconstruct decode --responses one.npy --out one")
    assert np.abs(read_pictures(empty.root / "one/filtered")[0] - array(drawn, "filtered")[1].astype(int)).mean() < 0.5


GAIN = "module.decoder.gain"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda state: {name: each for name, each in state.items() if name != GAIN}, "not a plain VDVAE"),
        (lambda state: state | {GAIN: torch.ones(1, 5, 1, 1)}, "not a plain VDVAE"),
        (lambda state: {"state": {}, "param_groups": []}, "not a plain VDVAE"),
        (lambda state: state | {GAIN: state[GAIN] * np.nan}, "NaN"),
    ],
)
def test_a_wrong_checkpoint_is_refused(_run_once, tmp_path, change, expected):
    assert expected in _run_once.fails("reconstruct encode --weights", narrow_checkpoint(tmp_path / "v.th", change))


def test_a_sweep_crosses_bands_and_loss_and_moves_no_choice(done):
    before, (own,) = done.choices(), done.json("reconstruct eval")["subjects"]
    text = done.ok("sweep", POSTER, "--source a.npz --set fit.filter_steps=40").stdout
    summary = json.loads((done.workspace / "exports/sweeps/poster.json").read_text())
    rows = {(row["name"], row["pictures"]): row for row in summary["rows"]}
    assert len(rows) == 1 + 2 * 6 + 4 and done.choices() == before
    assert rows["Filter, loss=yardstick, bands=8", "filtered"]["ssim"] == own["results"]["filtered"]["ssim"]
    assert rows["Frequency filter, 8 bands", "refined"]["pixcorr"] == 0.0738
    assert (text.count(" unfiltered "), text.count(" filtered "), text.count(" published ")) == (1, 6, 4)
    assert "0 of 7 runs" in done.ok("sweep", POSTER, "--source a.npz --dry-run").stdout
    assert "its own sweep" in done.fails("sweep", POSTER, "--set train.epochs=1")
    assert "needs no seeds" in done.fails("sweep", POSTER, "--seed 1 2")


def test_a_failed_row_leaves_the_others(done):
    (done.root / "v.th").write_bytes(b"not weights")
    (done.root / "s.toml").write_text('[[row]]\nname = "a"\nencode.weights = "v.th"\n[[row]]\nname = "b"')
    result = done.run("sweep s.toml --json")
    assert result.exit_code == 1 and "not a plain VDVAE" in result.stderr
    assert [row["pictures"] for row in json.loads(result.stdout)["rows"]] == ["failed", "unfiltered", "filtered"]


def test_the_report_shows_pictures_gains_and_labelled_scores(done):
    report, (drawn,) = done.json("reconstruct report --out page.html"), done.json("reconstruct decode")["artifacts"]
    page, files = (done.root / report["report"]).read_text(encoding="utf-8"), done.root / "page-files"
    assert page.count("data:image/jpeg") == 5 * 3 and "cannot be ranked" in page
    shown = np.genfromtxt(files / "bands-sub-01.csv", delimiter=",", names=True)
    assert shown["gain"].tolist() == drawn["gains"] and shown["to"][-1] == 6
    lines = (files / "scores.csv").read_text().splitlines()
    assert [",real," in line for line in lines[1:3]] == [True, True]
    assert all("published" in line for line in lines[3:]) and any("0.0738" in line for line in lines)
    done.ok("reconstruct fit --bands 0")
    assert "No filter was fitted" in (done.root / done.json("reconstruct report")["report"]).read_text(encoding="utf-8")


@needs_shared
def test_real_digits_come_out_as_well_as_by_plain_ridge(empty):
    (result,) = empty.json("reconstruct run --source", SHARED / "fmri/digit69_28x28.mat")["subjects"]
    assert not result["seen_in_training"] and not result["simulated"]
    for scores in result["results"].values():
        assert scores["pixel_correlation"] >= 0.782 and scores["pixel_two_way"] >= 0.944


@needs_shared
def test_real_patterns_are_labelled_as_seen_in_training(empty):
    result = empty.ok("reconstruct run --source", SHARED / "fmri/miyawaki_structured_28x28.mat", "--no-unseen")
    assert "SEEN IN TRAINING" in result.stdout
    (scores,) = empty.json("reconstruct run")["subjects"]
    assert min(each["pixel_correlation"] for each in scores["results"].values()) >= 0.965


def test_a_cluster_gives_the_local_table(done):
    distributed = pytest.importorskip("distributed")
    (done.root / "s.toml").write_text("fit.bands = 2")
    local = done.json("sweep s.toml --workspace local --source a.npz")["rows"]
    alone = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", **alone) as cluster:
        result = done.ok("sweep s.toml --json --scheduler", cluster.scheduler_address)
    assert "fit sub-01: built by a worker" in result.stderr and json.loads(result.stdout)["rows"] == local
