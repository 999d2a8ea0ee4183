import csv
import itertools
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from false_positives import cross_validated
from helpers import array, edited, first
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from scipy import stats
from signals import WHITENED, noise, save, stretch

from caia_cli.scoreboard import scoreboard
from stages.evaluate.results import TOPK, Scored, as_row, figures_of, mean_of, summarise
from stages.model.ranks import Ranks
from stages.workspace.arrays import write_arrays
from stages.workspace.store import Workspace


def external(project, scores, options=""):
    np.save(project.root / "scores.npy", scores)
    return project.json("eval --scores scores.npy", options)["results"][0]


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@given(npst.arrays(int, st.sampled_from([(1, 2), (3, 3), (2, 5), (5, 5)]), elements=st.integers(0, 2)))
def test_ties_earn_their_mean_over_every_order(scores):
    orders = list(itertools.permutations(range(scores.shape[1])))
    places = np.array(
        [[sorted(order, key=lambda j: -row[j]).index(q) + 1 for order in orders] for q, row in enumerate(scores)]
    )
    ranks = Ranks.of(scores)
    np.testing.assert_allclose(ranks.rank(), places.mean(1))
    np.testing.assert_allclose(ranks.reciprocal(), (1 / places).mean(1))
    for k in range(1, 7):
        np.testing.assert_allclose(ranks.top(k), (places <= k).mean(1))


@given(npst.arrays(int, st.sampled_from([(1, 2), (3, 3), (2, 7), (6, 6)]), elements=st.integers(0, 3)))
def test_n_way_scores_are_the_mean_over_every_draw_of_wrong_candidates(scores):
    for ways in range(2, scores.shape[1] + 1):
        expected = []
        for query, row in enumerate(scores):
            draws = np.array(list(itertools.combinations(np.delete(row, query), ways - 1)))
            expected.append(np.mean((draws.max(1) <= row[query]) / (1 + (draws == row[query]).sum(1))))
        np.testing.assert_allclose(Ranks.of(scores).among(ways), expected, atol=1e-12)


def test_n_way_scores_by_hand(empty):
    result = external(empty, [[9, 1, 2, 3], [5, 4, 3, 0], [3, 2, 0, 1]], "--ways 2 3 4 --csv out.csv")
    assert [result[f"way{n}"] for n in (2, 3, 4)] == pytest.approx([5 / 9, 4 / 9, 1 / 3])
    assert [result[f"way{n}_chance"] for n in (2, 3, 4)] == pytest.approx([1 / 2, 1 / 3, 1 / 4])
    assert (result["way4_low"], result["way4_high"]) == pytest.approx(stats.binomtest(1, 3).proportion_ci())
    assert float(rows(empty.root / "out.csv")[0]["way3"]) == result["way3"]
    assert "55.6 (" in empty.ok("eval --scores scores.npy").stdout
    assert "Give 2 to 4" in empty.fails("eval --scores scores.npy --ways 5")
    assert "Give 2 to 4" in empty.fails("eval --scores scores.npy --ways 1")


def test_confusions_by_hand(empty):
    scores = [[9, 1, 2, 3], [5, 4, 3, 0], [3, 3, 3, 1], [0, 0, 1, 1]]
    found = external(empty, scores, "--confusions --csv out.csv")["confusions"]
    expected = [("1", "0", 1), ("3", "2", 1 / 2), ("2", "0", 1 / 3), ("2", "1", 1 / 3)]
    assert [tuple(pair.values()) for pair in found] == expected
    written = rows(empty.root / "out-confusions.csv")
    assert [(row["concept"], row["mistaken_for"], float(row["count"])) for row in written] == expected
    assert "No concept was mistaken" not in empty.ok("eval --scores scores.npy --confusions").stdout


def test_scores_by_hand(empty):
    result = external(empty, [[9, 1, 2, 3], [5, 4, 3, 0], [3, 2, 0, 1]], "--topk 1 2 10")
    assert result["ranks"] == [1, 2, 4]
    figures = [result[name] for name in ("top1", "top2", "top10", "mean_rank", "mrr", "top2_chance")]
    assert figures == pytest.approx([1 / 3, 2 / 3, 1, 7 / 3, 1.75 / 3, 0.5])
    assert (result["protocol"], result["n_candidates"], result["n_queries"]) == ("external", 4, 3)


def test_a_constant_model_scores_chance(empty):
    result = external(empty, np.ones((200, 200)))
    assert [result["top1"], result["top5"], result["mean_rank"]] == pytest.approx([0.005, 0.025, 100.5])
    assert [result[f"way{n}"] for n in (2, 10, 50, 100, 200)] == pytest.approx([0.5, 0.1, 0.02, 0.01, 0.005])
    assert "way500" not in result


@pytest.mark.parametrize("hits", [0, 7, 40])
def test_intervals_and_p_values_equal_scipys(empty, hits):
    result = external(empty, np.diag(np.where(np.arange(40) < hits, 1, -1)))
    interval = stats.binomtest(hits, 40).proportion_ci()
    assert (result["top1_low"], result["top1_high"]) == pytest.approx(interval)
    assert result["top1_p"] == pytest.approx(stats.binomtest(hits, 40, 1 / 40, alternative="greater").pvalue)


def ranked(places, candidates):
    return Ranks(np.asarray(places) - 1, np.ones(len(places), int), candidates)


def result_for(subject, ranks):
    blank = dict.fromkeys(["dataset", "split", "preset", "method", "simulated"]) | {"protocol": "external"}
    return summarise([Scored(blank | {"run": "a", "subject": subject}, np.empty(0), ranks, [])], TOPK)


def assert_agrees(figures):
    above = figures["verdict"] == "above chance"
    assert above == figures["above_chance"] == (figures["p"] < 0.05) == (figures["way2_low"] > 0.5)
    assert above == (figures["mean_rank_high"] < figures["mean_rank_chance"])
    assert (figures["way2_high"] < 0.5) == (figures["mean_rank_low"] > figures["mean_rank_chance"])
    assert figures["mean_rank_low"] <= figures["mean_rank"] <= figures["mean_rank_high"]
    return above


def test_the_verdict_p_and_the_intervals_of_2_way_and_mean_rank_agree():
    random, verdicts = np.random.default_rng(0), []
    for skill in np.linspace(-0.5, 1, 60):
        folds = [Ranks.of(random.normal(size=(size, size)) + skill * np.eye(size)) for size in (9, 20, 14)]
        results = [result_for(subject, ranks) for subject, ranks in enumerate(folds)]
        verdicts.append([*map(assert_agrees, [results[0], mean_of(results, TOPK), figures_of(folds, TOPK, None, 3)])])
        assert mean_of(results[:1] * 2, TOPK)["p"] == pytest.approx(results[0]["p"])  # a second seed adds nothing
    assert np.any(verdicts, axis=0).all() and not np.all(verdicts, axis=0).any()


@pytest.mark.parametrize(("hits", "verdict"), [(26, "not above chance"), (27, "above chance")])
def test_with_two_candidates_the_verdict_is_the_sign_tests(hits, verdict):
    result, test = result_for("a", ranked([1] * hits + [2] * (40 - hits), 2)), stats.binomtest(hits, 40)
    assert [result["p"], result["way2_low"], result["way2_high"]] == pytest.approx([test.pvalue, *test.proportion_ci()])
    assert result["verdict"] == verdict and result["top1_low"] == pytest.approx(result["way2_low"])


def test_external_scores_get_a_verdict_whatever_ways_are_asked_for(empty):
    assert external(empty, np.eye(20), "--ways 5")["verdict"] == "above chance"
    assert external(empty, 1 - np.eye(20))["p"] == 1
    assert "not above chance" in empty.ok("eval --scores scores.npy").stdout


def test_a_group_is_above_chance_only_by_its_subjects_and_by_its_queries():
    def group(hits, queries):
        ranks = [ranked([1] * each + [2] * (queries - each), 2) for each in hits]
        return mean_of([result_for(*each) for each in enumerate(ranks)], TOPK)["p"]

    assert group([990, 600, 520], 1000) == pytest.approx(stats.ttest_1samp([990, 600, 520], 500).pvalue)
    assert group([6, 6, 6], 10) == pytest.approx(stats.binomtest(18, 30).pvalue)


@pytest.mark.parametrize(("pictures", "folds"), [(40, 2), (60, 5), (150, 10)])
def test_pooled_folds_of_noise_are_rarely_above_chance_and_a_signal_is(pictures, folds):
    noise_only = cross_validated(pictures, folds, sets=200)
    assert np.mean([each["p"] < 0.05 for each in noise_only]) <= 0.05
    # The interval's width must match how much the score really varies. Taking folds as independent gives 1.3.
    claimed = np.mean([each["way2_high"] - each["way2_low"] for each in noise_only]) / 3.92
    assert 0.75 < np.std([each["way2"] for each in noise_only]) / claimed < 1.1
    planted = [each for each in cross_validated(pictures, folds, sets=20, signal=0.6) if each["way2"] >= 0.75]
    assert len(planted) >= 5 and all(each["above_chance"] for each in planted)


def test_each_part_is_scored_beside_the_whole(trained):
    (path,) = trained.workspace.glob("artifacts/scores/*")
    whole, right, wrong = Scored.from_artifact(Workspace(trained.workspace).open(path)), np.eye(6), 1 - np.eye(6)

    def fold(number, weight, network):
        out = trained.root / f"fold{number}"
        out.mkdir()
        write_arrays(out, scores=right, scores_linear=right, scores_network=network, image=whole.candidates)
        info = {**whole.about, "folds": 2, "fold": number, "parts": {"linear": weight, "network": 1 - weight}}
        return Scored.from_artifact(SimpleNamespace(path=out, info=info))

    result = summarise([fold(1, 1.0, wrong), fold(2, 0.5, right)], TOPK)
    mean = mean_of([result, result | {"subject": "sub-04"}], TOPK)
    for each in (result, mean):
        found = {name: (part["weight"], part["top1"], part["above_chance"]) for name, part in each["parts"].items()}
        assert found == {"linear": (0.75, 1, True), "network": (0.25, 0.5, False)}
        assert as_row(each)["network_top1"] == 0.5
    assert re.search(
        r"closed form, weight 0.75 +100.0 .*\n +network, weight 0.25 +50.0", scoreboard([result], mean, [1])
    )


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ([[1, 0], [np.nan, 1]], "not finite, at query 1, candidate 0"),
        ([[np.inf, 0], [0, 1]], "not finite"),
        (np.ones((3, 2)), "shape (3, 2)"),
        (np.ones(3), "shape (3,)"),
        (np.array({"a": 1}), "array of numbers"),
    ],
)
def test_a_matrix_that_cannot_be_scored(empty, scores, message):
    np.save(empty.root / "scores.npy", scores)
    assert message in empty.fails("eval --scores scores.npy")


def test_results_carry_their_conditions_in_every_form(trained):
    keys = [model["key"] for model in trained.json("train --epochs 2 --seed 4")["artifacts"]]
    report = trained.json("eval --topk 1 3 --csv out/scores.csv --ranks out/ranks.csv")
    expected = {"dataset": "things-eeg", "split": "within-subject", "preset": "default", "seed": 4, "n_candidates": 6}
    expected |= {"protocol": "zero-shot", "simulated": True, "window": [0, 0.248], "repetitions": 6, "chance": 1 / 6}
    for result, key, subject in zip(report["results"], keys, ["sub-01", "sub-02", "sub-03"], strict=True):
        assert (expected | {"run": key, "subject": subject}).items() <= result.items()
        assert len(result["channels"]) == 17 and result["top3"] == np.mean(np.array(result["ranks"]) <= 3)
    mean = report["mean"]
    assert mean["top3"] == pytest.approx(np.mean([result["top3"] for result in report["results"]]))
    assert mean["top3_low"] < mean["top3"] < mean["top3_high"]
    assert [float(row["top3"]) for row in rows(trained.root / "out/scores.csv")] == [
        result["top3"] for result in [*report["results"], mean]
    ]
    assert [float(row["rank"]) for row in rows(trained.root / "out/ranks.csv")] == [
        rank for result in report["results"] for rank in result["ranks"]
    ]
    table = trained.ok("eval --topk 1,3").stdout
    assert all(text in table for text in ("top-3", "mean", "chance", "zero-shot", "SIMULATED", "17 channels"))
    assert trained.json("eval --subject sub-02")["results"][0]["run"] == keys[1]


@pytest.mark.parametrize("difference", ["--loso", "--preset ridge"])
def test_different_splits_and_presets_are_not_averaged(trained, difference):
    one, other = (trained.made("train --subject 3 --epochs 2", option).name for option in ("", difference))
    report = trained.json("eval --run", one, other[:6])
    assert len(report["results"]) == 2 and report["mean"] is None


def test_paired_scores_are_marked_everywhere_and_never_averaged_with_others(trained):
    keys = [trained.made("train --subject 3 --epochs 2", option).name for option in ("", "--protocol paired")]
    command = ["eval --repetitions 3 --confusions --csv out.csv --run", *keys]
    assert trained.json(*command)["mean"] is None
    *tables, _, note = trained.ok(*command).stdout.split("\n\n")
    assert ["sub-03 (paired)" in table for table in tables] == [True] * 4 and "PAIRED" in note
    for name in ("out", "out-repetitions", "out-confusions"):
        marks = {(row["run"], row["protocol"]) for row in rows(trained.root / f"{name}.csv")}
        assert marks == {(keys[0], "zero-shot"), (keys[1], "paired")}


def test_confusions_name_concepts_and_add_up_over_subjects(trained):
    trained.ok("train --preset ridge")
    report = trained.json("eval --confusions")
    concepts = {folder.name.partition("_")[2] for folder in trained.data.rglob("test_images/*")}
    pooled = report["mean"]["confusions"]
    assert {pair[role] for pair in pooled for role in ("concept", "mistaken_for")} <= concepts
    assert sum(pair["count"] for pair in pooled) == pytest.approx(18 * (1 - report["mean"]["top1"]))


def test_fewer_repetitions_score_as_files_that_hold_only_those(trained):
    trained.ok("train --subject 2 3 --preset ridge")
    report = trained.json("eval --repetitions auto")
    result = report["results"][1]
    points = {point["repetitions"]: point for point in result["by_repetitions"]}
    assert {count: point["groups"] for count, point in points.items()} == {1: 6, 2: 3, 4: 1, 6: 1}
    assert all(points[6][name] == result[name] for name in ("top1", "top1_low", "way2", "mrr"))
    both = [each["by_repetitions"][1]["mrr"] for each in report["results"]]
    assert report["mean"]["by_repetitions"][1]["mrr"] == pytest.approx(np.mean(both))
    assert trained.builds("eval --repetitions 3") == ["repetitions"] * 2
    assert "the most is 6" in trained.fails("eval --repetitions 7")

    path, alone = first(trained.data, "sub-03/*test.npy"), []
    trials = np.load(path, allow_pickle=True)["preprocessed_eeg_data"]
    for group in np.split(trials, 3, axis=1):
        with edited(path) as content:
            content["preprocessed_eeg_data"] = group
        alone.append(trained.json("run")["results"][1]["mrr"])
    assert points[2]["mrr"] == pytest.approx(np.mean(alone))


def test_single_trials_are_cleaned_and_whitened_as_their_averages_were(empty):
    shown = [f"train{n}" for n in range(12)] + [f"test{n % 3}" for n in range(12)]
    for day in (1, 2):
        raw = noise(52, seed=day).apply_function(lambda values, day=day: day * values)
        raw[:1, stretch(raw, 26, 26.1)] = 1e-2  # the first test trial
        save(empty, raw, shown, 2 + 2.0 * np.arange(24), f"day{day}")
    options = "--highpass 2 --reference average --reject 2000 --sfreq 125 --test-repetitions"
    epochs = empty.made(WHITENED, options, 7)
    empty.ok("train --preset ridge")
    run = empty.json("eval")["results"][0]["run"]
    earliest = empty.made(WHITENED, options, 1)  # the current choices now differ from the model's
    points = empty.json("eval --repetitions 1 --run", run)["results"][0]["by_repetitions"]
    assert [point["averaged"] for point in points] == pytest.approx([1, 20 / 3])
    trials = np.split(array(first(empty.workspace, "artifacts/trials/*"), "test_epochs"), [6, 13])
    np.testing.assert_allclose([own.mean(0) for own in trials], array(epochs, "test_epochs"), atol=1e-4)
    np.testing.assert_allclose([own[0] for own in trials], array(earliest, "test_epochs"), atol=1e-4)


def test_repetitions_need_the_very_recordings_once(trained):
    run, moved = trained.json("eval")["results"][0]["run"], trained.root / "moved"
    shutil.copytree(trained.data, moved)
    with edited(first(trained.data, "sub-03/*test.npy")) as content:
        content["preprocessed_eeg_data"] *= 2
    assert "preprocessed_eeg_test.npy changed" in trained.fails("eval --repetitions 1 --run", run)
    shutil.rmtree(trained.data)
    assert f"gone from {trained.data.resolve()}" in trained.fails("eval --repetitions 1")
    trained.ok("preprocess things-eeg --source moved")
    assert trained.builds("eval --repetitions 1") == ["repetitions", "trials"]
    shutil.rmtree(moved)
    assert trained.builds("eval --repetitions 2") == ["repetitions"]


def test_a_querys_scores_ignore_the_other_queries(trained):
    before = first(trained.workspace, "artifacts/scores/*")
    with edited(first(trained.data, "sub-03/*test.npy")) as content:
        content["preprocessed_eeg_data"][1:] = 50 * content["preprocessed_eeg_data"][:0:-1]
    trained.ok("run")
    (after,) = set(trained.workspace.glob("artifacts/scores/*")) - {before}
    np.testing.assert_array_equal(array(after, "scores")[0], array(before, "scores")[0])
    assert not np.allclose(array(after, "scores")[1], array(before, "scores")[1])


def test_copies_of_a_picture_tie(trained):
    one, two, *_ = sorted(trained.data.rglob("test_images/*/*.jpg"))
    two.write_bytes(one.read_bytes())
    assert [rank % 1 for rank in trained.json("run")["results"][0]["ranks"]] == [0.5, 0.5, 0, 0, 0, 0]


def test_a_whitener_that_saw_test_trials_is_stated(trained, simulated):
    trained.ok("preprocess things-eeg --source", simulated("authors-17"))
    trained.ok("train --epochs 1")
    assert "whitened with test trials" in trained.ok("eval").stdout


def test_names_stay_text_in_a_spreadsheet(empty):
    np.save(empty.root / "=1+1.npy", np.eye(2))
    empty.ok("eval --scores =1+1.npy --csv out.csv")
    assert rows(empty.root / "out.csv")[0]["run"] == "'=1+1.npy"
