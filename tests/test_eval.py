import csv
import itertools

import numpy as np
import pytest
from helpers import array, edited, first
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from scipy import stats

from stages.model.ranks import Ranks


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


def test_scores_by_hand(empty):
    result = external(empty, [[9, 1, 2, 3], [5, 4, 3, 0], [3, 2, 0, 1]], "--topk 1 2 10")
    assert result["ranks"] == [1, 2, 4]
    figures = [result[name] for name in ("top1", "top2", "top10", "mean_rank", "mrr", "top2_chance")]
    assert figures == pytest.approx([1 / 3, 2 / 3, 1, 7 / 3, 1.75 / 3, 0.5])
    assert (result["protocol"], result["n_candidates"], result["n_queries"]) == ("external", 4, 3)


def test_a_constant_model_scores_chance(empty):
    result = external(empty, np.ones((200, 200)))
    assert [result["top1"], result["top5"], result["mean_rank"]] == pytest.approx([0.005, 0.025, 100.5])


@pytest.mark.parametrize("hits", [0, 7, 40])
def test_intervals_and_p_values_equal_scipys(empty, hits):
    result = external(empty, np.diag(np.where(np.arange(40) < hits, 1, -1)))
    interval = stats.binomtest(hits, 40).proportion_ci()
    assert (result["top1_low"], result["top1_high"]) == pytest.approx(interval)
    assert result["top1_p"] == pytest.approx(stats.binomtest(hits, 40, 1 / 40, alternative="greater").pvalue)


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


def test_different_splits_are_not_averaged(trained):
    within, loso = (trained.made("train --subject 3 --epochs 2", option).name for option in ("", "--loso"))
    report = trained.json("eval --run", within, loso[:6])
    assert len(report["results"]) == 2 and report["mean"] is None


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
