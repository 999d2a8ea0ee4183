"""Cross-validation, from the split to the pooled result."""

import csv
import shutil

import numpy as np
import pytest
from helpers import Project, array, manifest
from PIL import Image
from signals import WHITENED, noise, save, stretch
from travel import save_tiny_backbone

from stages.compare.differences import compare
from stages.compare.methods import Method
from stages.compare.records import Record

SETTINGS = "[features]\nbackbone = 'timm:test_vit'\nweights = 'tiny.safetensors'\n"
FOLDS = "train --preset ridge --folds 3"
COLOURS = np.random.default_rng(0).integers(0, 256, (26, 3), np.uint8)
COLOURS[1] = COLOURS[0]  # one picture under two names, which fall in different folds
NAMES = [f"p{number:02}x.png" for number in range(len(COLOURS))]


def save_study(project):
    """Two subjects, no test set, and three channels that give each picture's colour. The second missed a picture."""
    save_tiny_backbone(project.root)
    (project.root / "caia.toml").write_text(SETTINGS)
    data, random = project.root / "data/custom", np.random.default_rng(0)
    data.mkdir(parents=True)
    for name, colour in zip(NAMES, COLOURS, strict=True):
        Image.new("RGB", (8, 8), tuple(colour)).save(data / name)
    for subject, count in (("sub-01", 26), ("sub-02", 25)):
        shown = np.concatenate([random.permutation(count) for _ in range(2)])
        np.save(data / f"{subject}.npy", COLOURS[shown] + random.normal(0, 5, (len(shown), 3)))
        (data / f"{subject}.csv").write_text(
            "trial,image\n" + "".join(f"{n},{NAMES[i]}\n" for n, i in enumerate(shown))
        )
    project.ok("preprocess custom")
    return project


@pytest.fixture(scope="module")
def _folded_once(tmp_path_factory):
    project = save_study(Project(tmp_path_factory.mktemp("folded")))
    project.ok(FOLDS)
    project.ok("eval")
    return project


@pytest.fixture
def folded(_folded_once, empty):
    shutil.copytree(_folded_once.root, empty.root, dirs_exist_ok=True)
    return empty


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def folder(project, stage, key):
    return project.workspace / "artifacts" / stage / key


def epochs_of(project, run):
    return folder(project, "epochs", manifest(folder(project, "model", run))["inputs"]["test"])


def test_each_picture_is_tested_once_and_never_learned_by_its_own_fold(folded):
    one, two = ([epochs_of(folded, run) for run in each["runs"]] for each in folded.json("eval")["results"])
    tested = [set(array(epochs, "test_image")) for epochs in one]
    assert [len(each) for each in tested] == [9, 9, 8] and set.union(*tested) == set(NAMES)
    assert all(len(mine ^ set(array(other, "test_image"))) <= 2 for mine, other in zip(tested, two, strict=True))
    copies = set(NAMES[:2])
    assert not any(copies <= each for each in tested)
    for options in ("", "--loso"):
        folded.ok(FOLDS, options)
        for run, held_out in zip(folded.json("eval")["results"][0]["runs"], tested, strict=True):
            learned = set(array(folder(folded, "model", run), "learned_image"))
            assert len(learned) >= 13 and not learned & (held_out | (copies if held_out & copies else set()))


def test_eval_pools_the_folds_of_each_subject(folded):
    printed = folded.ok("eval --ranks ranks.csv")
    assert "choices have changed" not in printed.stderr and "8 to 9 candidates" in printed.stdout
    report = folded.json("eval --confusions --repetitions auto --csv scores.csv")
    (result, _), mean = report["results"], report["mean"]
    stored = {manifest(path)["info"]["run"]: path for path in folded.workspace.glob("artifacts/scores/*")}
    matrices = [array(stored[run], "scores") for run in result["runs"]]
    beaten = [(scores.diagonal()[:, None] > scores).sum(1) / (len(scores) - 1) for scores in matrices]
    assert result["way2"] == pytest.approx(np.concatenate(beaten).mean())
    assert result["top1"] == pytest.approx(np.mean(np.concatenate(beaten) == 1))
    assert (result["folds"], result["missing_folds"], result["n_queries"], result["n_candidates"]) == (3, [], 26, 9)
    assert [result[name] for name in ("chance", "top5_chance", "top1_n")] == pytest.approx([3 / 26, 15 / 26, 13])
    assert result["mean_rank_chance"] == pytest.approx((18 * 5 + 8 * 4.5) / 26)
    assert result["verdict"] == "above chance" and mean["n_subjects"] == 2
    assert [point["repetitions"] for point in result["by_repetitions"]] == [1, 2]
    assert result["by_repetitions"][1]["way2_low"] == result["way2_low"]
    assert sum(pair["count"] for pair in result["confusions"]) == pytest.approx(26 * (1 - result["top1"]))
    ranks = [row for row in rows(folded.root / "ranks.csv") if row["subject"] == "sub-01"]
    assert [(int(row["fold"]), float(row["rank"])) for row in ranks] == list(
        zip([1] * 9 + [2] * 9 + [3] * 8, result["ranks"], strict=True)
    )
    assert [row["subject"] for row in rows(folded.root / "scores.csv")] == ["sub-01", "sub-02", "mean"]
    assert [each["way2"] for each in folded.json("run")["results"]] == [each["way2"] for each in report["results"]]
    assert folded.json("clean")["artifacts"] == [] and folded.json("status")["missing"] == []


def test_some_folds_never_pass_for_all(folded):
    first, second = (each["runs"] for each in folded.json("eval")["results"])
    report = folded.json("eval --run", first[2], first[0], *second)
    assert [each["missing_folds"] for each in report["results"]] == [[2], []] and report["mean"] is None
    printed = folded.ok("eval --run", first[1]).stdout
    assert "sub-01 (only 1 of 3 folds)" in printed and "INCOMPLETE" in printed
    assert "lacks fold 2, 3 of sub-01" in folded.fails(f"compare --run a={first[0]} b={','.join(first)}")
    assert "without --folds" in folded.fails("export-model --run", first[0])

    path = folded.root / "data/custom/sub-01.npy"
    np.save(path, 2 * np.load(path))
    assert "sub-01.npy changed" in folded.fails("eval")
    retrained = folded.json("run")["results"][0]["runs"]
    mixed = folded.json("eval --run", first[0], *retrained[1:])["results"]
    assert [each["missing_folds"] for each in mixed] == [[2, 3], [1]]


def test_the_report_and_the_audit_cover_every_fold(folded):
    result = folded.json("eval --subject 1")["results"][0]
    facts = {fact["name"]: fact["value"] for fact in folded.json("report --subject 1 --out report.html")["facts"]}
    assert (facts["Verdict"], facts["Top-1"]) == ("above chance", f"{result['top1']:.1%}")
    files = folded.root / "report-files"
    assert [float(row["way2"]) for row in rows(files / "scores.csv")] == [result["way2"]]
    assert (
        f"accuracy was {result['top1']:.1%} (95% interval {result['top1_low']:.1%}"
        in (files / "methods.txt").read_text()
    )
    assert sorted(row["image"] for row in rows(files / "retrieval.csv")) == NAMES
    checks = [row for row in rows(files / "audit.csv") if row["check"] == "concepts"]
    assert [(row["subject"], row["state"]) for row in checks] == [(f"sub-01, fold {n}", "passed") for n in (1, 2, 3)]


def test_a_sweep_pools_folds_and_compares_only_equal_ones(folded):
    row = "[[row]]\nname = '{}'\ntrain.preset = 'ridge'\ntrain.folds = {}\n"
    (folded.root / "s.toml").write_text("subjects = [1]\n" + SETTINGS + "".join(map(row.format, "abc", (3, 3, 2))))
    swept, alone = folded.json("sweep s.toml --out ."), folded.json("eval")["results"][0]
    assert [len(each["runs"]) for each in swept["results"]] == [3, 3, 2]
    assert swept["rows"][0]["mean"]["top1"] == alone["top1"]
    compared = folded.json("compare s.json --row a --run", f"keys={','.join(alone['runs'])}")
    assert (compared["n"], compared["comparisons"][0]["p"]) == (26, 1)
    assert "other test pictures or folds" in folded.fails("compare s.json --row a c")
    assert "Set train.folds" in folded.fails("sweep s.toml --set preprocess.fold=1")


def test_folds_that_are_too_small_are_refused(folded):
    assert "Lower --folds to 13 or less" in folded.fails("train --preset ridge --subject 1 --folds 14")
    folded.ok("preprocess custom --test-concepts 2 --concepts 14")
    assert "the 16 concepts of sub-01 leave 8 to train on" in folded.fails("train --preset ridge --folds 2")


def test_a_folds_test_trials_reach_neither_its_whitener_nor_its_training_trials(empty):
    save_tiny_backbone(empty.root)
    (empty.root / "caia.toml").write_text(SETTINGS)
    shown, onsets = [f"{'test' if n < 2 else 'train'}{n}x" for n in range(48)], 2 + 2.0 * np.arange(48)
    onsets[1::2] -= 1.9  # pairs of trials overlap
    raw = noise(100)

    def first_fold():
        save(empty, raw, shown, onsets)
        empty.ok(WHITENED)
        return epochs_of(empty, empty.made("train --preset ridge --folds 2").name)

    before = first_fold()
    tested = np.isin([f"pictures/{name}.png" for name in shown], array(before, "test_image"))
    for onset in onsets[tested]:
        raw[:1, stretch(raw, onset, onset + 0.25)] = 1e-3
    changed = first_fold()
    assert tested.sum() == 24 and not np.allclose(array(changed, "test_epochs"), array(before, "test_epochs"))
    for name in ("whitener", "train_epochs"):
        np.testing.assert_array_equal(array(changed, name), array(before, name))


def test_a_released_whitener_has_seen_a_folds_test_trials(trained):
    assert not trained.json("eval")["results"][0]["whitener_saw_test"]
    trained.ok("train --subject 3 --epochs 1 --folds 3")
    result = trained.json("eval")["results"][0]
    assert result["whitener_saw_test"] and "does not say which of them overlap" in result["cautions"][0]
    assert len(result["cautions"]) == 1
    assert result["n_queries"] == 24 + 6


def test_a_comparison_within_one_subject_allows_for_the_dependence_of_folds():
    def difference(folds):
        about = {"run": "a", "dataset": "custom", "subject": "sub-01", "seed": 0, "split": "within-subject"}
        about |= {"method": "a", "protocol": "zero-shot", "simulated": False, "test_pictures": "", "folds": folds}
        hits = {"old": [0] * 12, "new": [1] * 6 + [0] * 6}
        methods = [Method(name, [Record(**about, hits={"top1": own})]) for name, own in hits.items()]
        return compare(methods, [1], False)["comparisons"][0]

    plain, pooled = difference(None), difference(5)
    assert pooled["difference"] - pooled["low"] == pytest.approx(2**0.5 * (0.5 - plain["low"]))
    assert (plain["p"], pooled["p"]) == pytest.approx((2 / 2**6, 0.128), abs=1e-3)
