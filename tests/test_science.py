"""The whole method at the simulator's default size and noise level, with the real CLIP weights."""

import shutil

import pytest
from command_line import next_command
from helpers import TINY, Project
from scipy import stats


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("demo"))
    yield project, project.json("demo")
    shutil.rmtree(project.root)


@pytest.fixture
def lab(demo, empty):
    """A project that starts with the demo's features, as every simulation here draws the same scenes."""
    for stage in ("saliency", "features"):
        shutil.copytree(
            demo[0].root / "caia-demo/demo-workspace/artifacts" / stage, empty.workspace / "artifacts" / stage
        )
    return empty


def test_the_demo_runs_every_stage_in_its_own_folder(demo):
    project, report = demo
    stages = [artifact["stage"] for artifact in report["built"]]
    assert stages == ["epochs", "pictures", "saliency", "features", "features", "model", "scores", "bands"]
    assert report["results"][0]["simulated"] and report["results"][0]["top5_p"] < 0.001
    assert report["results"][0]["top1"] >= 0.3 and set(report["results"][0]["parts"]) == {"linear", "network"}
    assert [path.name for path in project.root.iterdir()] == ["caia-demo"]
    assert "SIMULATED" in (project.root / report["report"]).read_text(encoding="utf-8")
    log = project.ok("demo").stderr
    assert ": built in" not in log and next_command(log).startswith("export-model --workspace caia-demo")


def test_the_closed_form_reads_a_subject_whom_it_has_not_seen_and_gains_from_their_own_trials(lab):
    lab.ok("simulate things-eeg data/things-eeg --layout ubp --subjects 2 --test-showings 5")
    found = {}
    for split in ("loso", "joint"):
        assert "features" not in lab.builds("train --preset linear --subject 2", f"--{split}")
        (found[split],) = lab.json("eval")["results"]
    assert found["loso"]["above_chance"] and found["joint"]["way2"] > found["loso"]["way2"]


def test_pure_noise_scores_chance(lab):
    lab.ok("simulate things-eeg data/things-eeg --layout ubp --snr 0 --subjects 2 --test-showings 2")
    results = []
    for options in ("--epochs 2", "--loso --subject 1 --preset linear"):
        lab.ok("train", options)
        results += lab.json("eval")["results"]
    parts = [[result["parts"][name] for result in results[:2]] for name in ("linear", "network")]
    for group in [*([result] for result in results), results[:2], *parts]:
        for k in (1, 5):
            low, high = stats.binom.interval(0.999, 50 * len(group), k / 50)
            assert low <= round(sum(result[f"top{k}"] * 50 for result in group)) <= high


@pytest.mark.parametrize("band", ["alpha", "gamma"])
def test_a_planted_band_has_the_top_information_and_weight(lab, band):
    lab.ok("simulate things-eeg data/things-eeg --layout ubp --subjects 1 --test-showings 1 --band", band)
    lab.ok("train --epochs 3 --decoder network --no-refit")
    for run in lab.json("export-bands")["runs"]:
        best = max(run["bands"], key=lambda each: each["information"])
        assert best["name"] == band and best["information"] > 0.6
        assert best["weight"] == max(each["weight"] for each in run["bands"]) > 0.3


def test_pure_noise_scores_chance_with_every_other_method(empty):
    empty.ok("simulate things-eeg data/things-eeg --layout ubp --snr 0", TINY, "--exemplars 1 --test-images 30")
    empty.ok("features --layer 1")
    presets = [f"--preset {name}" for name in ("ridge", "ubp", "nice", "atm", "paper --image-network small")]
    for options in [*presets, "--joint --mixup", "--adapt 20 --mean-shift --no-refit"]:
        empty.ok("train --epochs 1", options)
        ranks = [rank for result in empty.json("eval")["results"] for rank in result["ranks"]]
        low, high = stats.norm.interval(0.9999, 15.5, stats.randint(1, 31).std() / len(ranks) ** 0.5)
        assert len(ranks) == 90 and low < sum(ranks) / 90 < high, options
