"""Drift in a blocked design scores chance, and a score's protocol and cautions are true and travel with it."""

import csv
import json
import runpy
import shutil
from pathlib import Path

import mne
import numpy as np
import pytest
from helpers import Project, array, manifest
from lab import CHANNELS, save, write
from PIL import Image
from travel import save_tiny_backbone

from stages.audit.chance import against_chance
from stages.compare.records import Record, _contests, among_common_rivals
from stages.evaluate import protocol
from stages.evaluate.results import figures_of
from stages.model.ranks import Ranks

DESIGNS = runpy.run_path(str(Path(__file__).parents[1] / "examples/blocked_designs.py"))
RATE, CLASS = 100, np.arange(64) // 16
IS_TEST = np.arange(64) % 4 == 1
COLOURS = np.array([[200, 40, 40], [40, 200, 40], [40, 40, 200], [200, 200, 200]])
SHADES = np.random.default_rng(0).uniform(-30, 30, (64, 3))  # what sets a picture apart in its class
IN_BLOCKS = np.concatenate([16 * kind + np.random.default_rng(kind).permutation(32) % 16 for kind in range(4)])
SHUFFLED = np.random.default_rng(0).permutation(64).repeat(2)
TRAIN = "train --preset linear"


def record(project, subject, order, response=0.0, columns="onset,image,concept,split", concept="thing{}", cut=False):
    """Noise, with a drift whose slope changes every 32 trials. No name tells a picture's class."""
    random, folder = np.random.default_rng(1), project.root / "data/custom" / subject
    slopes = random.normal(0, 1, (3, 5)).repeat(32 * 2 * RATE, axis=1)
    signal, onsets = slopes.cumsum(1) + random.normal(0, 1, slopes.shape), 1 + 2 * np.arange(len(order))
    for onset, picture in zip(onsets * RATE, order, strict=True):
        signal[:, onset + 5 : onset + 12] += response * SHADES[picture][:, None]
    trials = [
        {"trial": row + 1, "onset": onset, "image": f"{picture}.png", "concept": concept.format(picture)}
        | {"split": "test" if IS_TEST[picture] else "train"}
        for row, (onset, picture) in enumerate(zip(onsets, order, strict=True))
    ]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    write(folder / "run.csv", trials, columns)
    if cut:
        for other in folder.parent.glob("*/*.fif"):  # arrays are not looked for beside recordings
            shutil.rmtree(other.parent)
        np.save(folder / "run.npy", np.stack([signal[:, onset * RATE - 20 : onset * RATE + 30] for onset in onsets]))
        (folder / "run.json").write_text(json.dumps({"sfreq": RATE, "tmin": -0.2, "channels": CHANNELS}))
    else:
        info = mne.create_info(CHANNELS, RATE, "eeg")
        save(mne.io.RawArray(1e-6 * signal, info, verbose="error"), folder / "run_raw.fif")


@pytest.fixture(scope="module")
def _studied(tmp_path_factory):
    """Drift alone in blocks, a response in blocks, and drift alone in a shuffled order with immediate repeats."""
    project = Project(tmp_path_factory.mktemp("blocks"))
    (project.root / "data/custom/pictures").mkdir(parents=True)
    for number, colour in enumerate((COLOURS[CLASS] + SHADES).astype(int).tolist()):
        Image.new("RGB", (16, 16), tuple(colour)).save(project.root / f"data/custom/pictures/{number}.png")
    record(project, "sub-01", IN_BLOCKS)
    record(project, "sub-02", IN_BLOCKS, response=1)
    record(project, "sub-03", SHUFFLED)
    save_tiny_backbone(project.root)
    project.ok("preprocess custom --channels all")
    project.ok("features --backbone timm:test_vit --weights tiny.safetensors")
    project.ok(TRAIN)
    return project


@pytest.fixture
def study(_studied, empty):
    shutil.copytree(_studied.root, empty.root, dirs_exist_ok=True)
    return empty


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def first_result(study, *options):
    study.ok(TRAIN, "--subject 1", *options)
    return study.json("eval")["results"][0]


def test_over_many_draws_only_blocks_are_found_and_drift_scores_chance():
    shuffled, blocked = ([DESIGNS["shares"](name, 4) for name in DESIGNS[kind]] for kind in ("SHUFFLED", "BLOCKED"))

    def mean(found, name):
        return np.mean([each[name] for each in found])

    assert mean(shuffled, "judged blocked") == 0 and mean(blocked, "judged blocked") > 0.95
    assert mean(blocked, "drift, among all") > 0.7 and mean(blocked, "drift") < 0.07
    assert mean(blocked, "response") + mean(blocked, "no score") > 0.9 and mean(blocked, "no score") < 0.15


def test_chance_is_that_of_each_querys_own_block():
    blocks = np.array([0, 1, 1, 0, 2, 0])
    scores = 2.0 * np.not_equal.outer(blocks, blocks) + np.diag([1, 1, -1, 1, 1, 1])  # other blocks always win
    found = figures_of([Ranks.of(scores, blocks=blocks)], [1, 2])
    expected = {"n_queries": 5, "n_candidates": 3, "top1": 0.8, "top1_chance": 0.4, "top2_chance": 0.8, "way2": 0.8}
    expected |= {"mean_rank": 1.2, "mean_rank_chance": 1.8}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    blocks = np.arange(24) // 6
    by_block = np.equal.outer(blocks, blocks) + 0.1 * np.random.default_rng(0).random((24, 24))
    cases = (by_block, None), (by_block, blocks), (by_block + np.eye(24), blocks)
    assert [against_chance([each], 1e-3, own)["above_chance"] for each, own in cases] == [True, False, True]


def test_drift_scores_chance_in_blocks_and_a_response_is_still_found(study):
    found = study.json("eval --repetitions auto --confusions --csv s.csv --ranks ranks.csv")
    drift, response, shuffled = found["results"]
    assert [each["protocol"] for each in found["results"]] == ["within-block", "within-block", "zero-shot"]
    assert [each["above_chance"] for each in found["results"]] == [False, True, False] and found["mean"] is None
    assert (shuffled["n_candidates"], shuffled["cautions"]) == (16, [])
    for figures in (drift, response, *drift["by_repetitions"]):
        assert (figures["n_candidates"], figures["top1_chance"], figures["mean_rank_chance"]) == (4, 0.25, 2.5)
    (stored,) = (each for each in study.workspace.glob("artifacts/scores/*") if manifest(each)["label"] == "sub-01")
    assert figures_of([Ranks.of(array(stored, "scores"))], [1])["way2"] > 0.8  # what drift earns among all pictures
    for pair in drift["confusions"]:
        assert len({CLASS[int(pair[side].removeprefix("thing"))] for side in ("concept", "mistaken_for")}) == 1
    for name in ("s", "s-repetitions", "s-confusions", "ranks"):
        terms = {(row["subject"], row["protocol"], row["cautions"]) for row in rows(study.root / f"{name}.csv")}
        assert {("sub-01", "within-block", protocol.BLOCKED), ("sub-03", "zero-shot", "")} <= terms
    (audited,) = study.json("audit --subject 1")["results"]
    assert (audited["protocol"], audited["cautions"]) == ("within-block", drift["cautions"])
    assert audited["checks"][1]["figures"]["model"]["n_candidates"] == 4


@pytest.mark.parametrize("method", ["--folds 2", "--loso"])
def test_so_it_does_over_folds_and_from_other_subjects(study, method):
    result = first_result(study, method)
    assert (result["protocol"], result["above_chance"]) == ("within-block", False) and result["n_candidates"] <= 16


def test_protocol_and_cautions_reach_every_table_of_a_sweep_its_report_and_a_comparison(study):
    rows_of_sweep = '[[row]]\nname = "a"\ntrain.preset = "linear"\n[[row]]\nname = "b"\ntrain.preset = "linear"\n'
    (study.root / "x.toml").write_text(f'title = "t"\n{rows_of_sweep}')
    chosen = "--set preprocess.channels=all features.backbone=timm:test_vit features.weights=tiny.safetensors"
    texts = [study.ok("sweep x.toml --out o --subject 1", chosen).stdout, study.ok("compare o/x.json").stdout]
    study.ok("report --sweep o/x.json --out page.html")
    names = [f"o/x.{end}" for end in ("md", "tex", "csv", "json")] + ["page-files/accuracy.csv"]
    names += [f"page-files/{name}.{end}" for name in ("sweep", "sweep-runs", "scores") for end in ("csv", "tex")]
    for text in [*texts, *((study.root / name).read_text("utf-8") for name in names)]:
        assert "within-block" in text.replace("\\", "") and "blocks by class" in text
    assert "chance is 25.0 / 100.0" in texts[0] and "zero-shot" not in "".join(texts)
    assert all("guess4" in row and "guess5" not in row for row in rows(study.root / "page-files/retrieval.csv"))
    (mixed,) = study.json("sweep x.toml --row a --subject 1 3", chosen)["rows"]
    assert (mixed["protocol"], mixed["mean"]) == ("within-block and zero-shot", None)


def test_methods_that_found_other_blocks_are_compared_against_the_same_rivals():
    def run(blocks):
        scores = np.where(np.equal.outer(blocks, blocks), np.arange(4.0), -np.inf)  # the later picture always wins
        about = dict.fromkeys(["run", "dataset", "subject", "split", "method", "protocol", "test_pictures"], "")
        return Record(**about, seed=0, simulated=True, hits={}, contests=_contests(scores, 0))

    narrowed = among_common_rivals([run([0, 0, 0, 1]), run([0, 0, 1, 1])])
    assert [each.hits["top1"] for each in narrowed] == [[0, 1], [0, 1]]


def test_without_any_rival_there_is_no_score(study):
    record(study, "sub-01", np.array([each for each in IN_BLOCKS if not IS_TEST[each] or each % 16 == 1]))
    study.ok(TRAIN, "--subject 1")
    assert "No score can be given for sub-01" in study.fails("eval")


@pytest.mark.parametrize(
    ("order", "options", "name", "caution"),
    [
        (SHUFFLED, {"columns": "onset,image,split"}, "new-pictures", "its own concept"),
        (SHUFFLED, {"concept": "{}"}, "new-pictures", "its own concept"),
        (SHUFFLED, {"columns": "trial,image,concept,split", "cut": True}, "unverified", "do not say when"),
        (SHUFFLED, {"columns": "trial,onset,image,concept,split", "cut": True}, "zero-shot", ""),
        (IN_BLOCKS, {"columns": "trial,image,concept,split", "cut": True}, "within-block", "stored order"),
    ],
)
def test_a_score_is_zero_shot_only_if_that_is_known(study, order, options, name, caution):
    record(study, "sub-01", order, **options)
    result = first_result(study)
    assert result["protocol"] == name and caution in " ".join(result["cautions"])


def test_a_teacher_who_spelt_a_test_concept_otherwise_does_not_teach_it(study, monkeypatch):
    record(study, "sub-01", SHUFFLED, concept="thing {}")
    table = study.root / "data/custom/sub-02/run.csv"
    table.write_text(table.read_text().replace("thing0,", "thing_1,"))
    assert first_result(study, "--loso")["protocol"] == "zero-shot"
    monkeypatch.setattr("stages.train.data.concept_key", str)  # as a stored model may have been trained
    result = first_result(study, "--loso --seed 1")
    assert result["protocol"] == "new-pictures" and "also tested: thing_1" in result["cautions"][0]


def test_epochs_that_were_stored_without_their_order_are_scored_as_unverified(study, monkeypatch):
    monkeypatch.setattr("stages.preprocess.build.write_schedule", lambda *_: None)
    record(study, "sub-01", SHUFFLED[::-1])
    result = first_result(study)
    assert (result["protocol"], result["cautions"]) == ("unverified", [protocol.UNORDERED])


def test_so_is_a_score_that_an_earlier_version_stored(empty):
    shutil.copytree(Path(__file__).with_name("fixtures") / "format-2", empty.root, dirs_exist_ok=True)
    assert not empty.builds("eval") and "Protocol: unverified" in empty.ok("eval").stdout


def test_so_is_one_in_the_results_of_an_earlier_sweep():
    result = {"row": "a", "protocol": "zero-shot", "dataset": "custom", "cautions": []}
    rows = [{"name": name, "protocol": "zero-shot"} for name in "ab"]
    now = protocol.sweep_as_now_named(
        {"rows": rows, "results": [result, result | {"row": "b", "dataset": "things-eeg"}]}
    )
    assert [each["protocol"] for each in now["rows"] + now["results"]] == ["unverified", "zero-shot"] * 2


def test_a_test_run_that_follows_the_training_runs_blocks_gets_no_score():
    found = DESIGNS["shares"]("a test run in step with blocks", 5)
    assert found["drift, among all"] == found["no score"] == 1
