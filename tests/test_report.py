import csv
import json
import shutil
from pathlib import Path

import mne
import numpy as np
import pytest
from helpers import Project, array, first, manifest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from test_report_page import HOSTILE, browsing

from stages.datasets.channels import POSTERIOR_EEG, POSTERIOR_MEG
from stages.report.probing import parts_of, without
from stages.report.scalp import places_of

FIGURES = "accuracy examples blur signal bands similarity embeddings training removal reliability".split()  # noqa: SIM905
TELLING = "=$\\x$"  # the channel that carries the picture
PIXELS = '[train]\nblend = "pixels"\nimage_network = "small"\nepochs = 1\n'


class Report:
    def __init__(self, project, *options):
        ended = project.ok("report --json", *options)
        self.printed, self.log = json.loads(ended.stdout), ended.stderr
        self.path = project.root / self.printed["path"]
        self.files = {Path(name).name: project.root / name for name in self.printed["files"]}
        self.facts = {fact["name"]: fact["value"] for fact in self.printed["facts"]}
        self.left_out = {each["title"]: each["reason"] for each in self.printed["left_out"]}

    def text(self, name):
        return self.files[name].read_text(encoding="utf-8")

    def rows(self, name):
        return list(csv.DictReader(self.text(f"{name}.csv").splitlines()))

    def figures(self):
        return {name.removesuffix(".svg") for name in self.files if name.endswith(".svg")}


@pytest.fixture(scope="module")
def usual(_trained_once, tmp_path_factory):
    """The default model, for two subjects."""
    project = Project(tmp_path_factory.mktemp("reported"))
    shutil.copytree(_trained_once.root, project.root, dirs_exist_ok=True)
    project.ok("train --subject 1 3 --epochs 2")
    before = project.choices(), set(project.workspace.glob("artifacts/model/*"))
    report = Report(project)
    assert (project.choices(), set(project.workspace.glob("artifacts/model/*"))) == before
    yield project, report
    shutil.rmtree(project.root)


def test_every_figure_is_saved_and_labelled_and_the_scores_are_those_of_eval(usual):
    project, report = usual
    assert report.left_out == {} and report.figures() == set(FIGURES)
    for name in FIGURES:
        assert Image.open(report.files[f"{name}.png"]).width == 1500 and "simulated data" in report.text(f"{name}.svg")
        assert all(row["origin"].startswith("simulated data") for row in report.rows(name))
    scored = project.json("eval")
    for row, result in zip(report.rows("scores"), [*scored["results"], scored["mean"]], strict=True):
        assert all(float(row[name]) == result[name] for name in ("top1", "top5_low", "top5_high", "top1_chance"))
    ranks = [rank for result in scored["results"] for rank in result["ranks"]]
    assert [float(row["rank"]) for row in report.rows("retrieval")] == ranks
    assert all((row["guess1"] == row["image"]) == (row["rank"] == "1.0") for row in report.rows("retrieval"))
    audited = [check for result in project.json("audit")["results"] for check in result["checks"]]
    assert [row["found"] for row in report.rows("audit")] == [check["summary"] for check in audited]
    assert (report.facts["Data"], report.facts["Audit"]) == ("SIMULATED", "incomplete")  # these files have no baseline


def test_the_methods_give_the_settings_and_versions_that_were_used(usual):
    project, report = usual
    methods, made = report.text("methods.txt"), manifest(first(project.workspace, "artifacts/model/*"))
    for fact in ("simulated recordings of 2 participants", "17 channels", "2 epochs", "fine-grained", "stage3"):
        assert fact in methods
    assert f"torch {made['libraries']['torch']}" in methods
    assert "(Yin et al., 2026)" in methods and "arXiv:2605.16418" in methods and "Gifford" not in methods


def test_the_bounds_and_the_spectrum_follow_from_the_artifacts(usual):
    project, report = usual
    run = report.rows("scores")[0]["run"]
    (scores,) = (path for path in project.workspace.glob("artifacts/scores/*") if manifest(path)["info"]["run"] == run)
    matched, bins = array(scores, "scores").diagonal(), report.rows("similarity")
    assert float(bins[0]["upper_bound"]) == pytest.approx(matched.mean() + 1.96 * matched.std(ddof=1), abs=1e-4)
    assert sum(int(row["matched"]) for row in bins) == 2 * len(matched)
    gains = {
        round(float(row["ms_or_hz"])): float(row["after"]) - float(row["before"])
        for row in report.rows("signal")
        if row["panel"] == "spectrum"
    }
    assert gains[8] > gains[87] + 20  # no band reaches that far


def test_the_page_works_offline_and_its_gallery_filters(usual):
    _, report = usual
    rows = report.rows("retrieval")
    with browsing(report.path) as tab:
        shown = tab.locator(".strip:visible")
        assert tab.locator("img").evaluate_all("all => all.map(each => each.naturalWidth)") == [1500] * len(FIGURES)
        tab.get_by_label("Subject").select_option("sub-03")
        for outcome, right in (("successes", True), ("failures", False)):
            tab.get_by_label("Outcome").select_option(outcome)
            expected = [
                row["concept"] for row in rows if row["subject"] == "sub-03" and (row["rank"] == "1.0") == right
            ]
            assert shown.locator("li:first-child b").all_inner_texts() == expected
        tab.get_by_label("Outcome").select_option("")
        tab.get_by_label("Concept").fill(rows[0]["concept"])
        assert shown.count() == 1


def test_a_second_report_builds_nothing_and_needs_no_sources(usual, empty):
    shutil.copytree(usual[0].workspace, empty.workspace)
    again = Report(empty, "--out paper/results.html")
    assert "built in" not in again.log
    assert again.path == empty.root / "paper/results.html" and again.text("removal.csv") == usual[1].text("removal.csv")
    assert again.figures() == set(FIGURES)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Unplaced channels and hostile names. One channel spells each picture's colour, from 108 to 132 ms."""
    project, random = Project(tmp_path_factory.mktemp("planted")), np.random.default_rng(0)
    data, colours = project.root / "data/custom", random.integers(0, 256, (40, 3), np.uint8)
    (data / "pictures").mkdir(parents=True)
    signal, rows = 0.08 * random.normal(size=(3, 500 * 42)), [["onset", "image", "concept", "split"]]
    for number, colour in enumerate(colours):
        Image.new("RGB", (16, 16), tuple(colour.tolist())).save(data / f"pictures/{number}.png")
        signal[1, 500 * (number + 1) + np.arange(27, 33)] += np.repeat(colour / 128 - 1, 2)
        rows.append([2 * (number + 1), f"{number}.png", f"{HOSTILE} {number}", "test" if number < 10 else "train"])
    info = mne.create_info(["left", TELLING, "right"], 250, "eeg")
    mne.io.RawArray(1e-5 * signal, info, verbose="error").save(data / "run_raw.fif", verbose="error")
    with (data / "run.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    project.ok("preprocess custom --channels all --whiten none")
    project.ok("train --preset ridge")
    yield project, Report(project, "--out shown")
    shutil.rmtree(project.root)


def test_the_methods_account_for_every_row_and_trial(planted):
    assert "Of 40 logged rows, 40 gave trials. Of 40 trials, 40 entered the averages." in planted[1].text("methods.txt")


def test_removal_finds_the_planted_channel_and_window(planted):
    losses = planted[1].rows("removal")
    for kind, name in (("channel", f"'{TELLING}"), ("time", "108 to 132 ms")):
        lost = {row["name"]: float(row["mrr_lost"]) for row in losses if row["kind"] == kind}
        assert lost.pop(name) > 0.3 and max(map(abs, lost.values())) < 0.1


def test_what_does_not_apply_is_explained_and_hostile_names_stay_text(planted):
    _, report = planted
    assert (
        report.figures() == set(FIGURES) - {"signal", "bands", "training", "reliability"} and len(report.left_out) == 4
    )
    assert report.facts["Data"] == "real" and TELLING in report.text("removal.svg")
    assert report.rows("retrieval")[0]["concept"].startswith("'=1+1")
    with browsing(report.path) as tab:
        assert tab.locator(".strip b").first.inner_text().startswith(HOSTILE[:50].lower())
        assert tab.locator("img").count() == len(report.figures())
        for words in ("solved in one step", "too few standard places", "on the test data, and are descriptive"):
            assert words in tab.inner_text("main")


def test_deleted_sources_leave_sentences_and_restored_ones_are_audited(planted, empty):
    shutil.copytree(planted[0].workspace, empty.workspace)
    for stage in ("thumbnails", "prestimulus", "audit", "saliency"):
        shutil.rmtree(empty.workspace / "artifacts" / stage)
    gone = Report(empty)
    assert gone.facts["Audit"] == "incomplete" and "Only names are shown" in gone.path.read_text(encoding="utf-8")
    assert "picture files are gone" in gone.left_out["Successes and failures"]
    assert "caia saliency" in gone.left_out["Saliency, blur and attention"]
    unread = gone.rows("audit")
    shutil.copytree(planted[0].root / "data", empty.root / "data")
    assert Report(empty).rows("audit") == planted[1].rows("audit") != unread


def test_a_sweep_gets_its_table_its_runs_and_the_chosen_rows_in_detail(empty, simulated):
    rows = '[[row]]\nname = "a_b <i>"\n[[row]]\nname = "leak"\ntrain.protocol = "paired"\n'
    published = '[[published.scores]]\nname = "theirs"\ntop1 = 50\nsource = "a paper"\n'
    (empty.root / "s.toml").write_text(f"subjects = [1]\n{PIXELS}{rows}{published}")
    swept, file = empty.with_data(simulated("nice")).json("sweep s.toml"), empty.workspace / "exports/sweeps/s.json"
    report = Report(empty, "--sweep", file, "--row leak", Path("a_b <i>"))
    assert report.text("sweep.tex") == file.with_suffix(".tex").read_text(encoding="utf-8")
    assert [row["run"] for row in report.rows("sweep-runs")] == [result["run"] for result in swept["results"]]
    assert report.facts["Audit of 2 of these runs"] == "FAILED" and "PAIRED" in report.text("removal-2.svg")
    assert "whole evaluation" in "".join(report.left_out.values()) and "share" in report.rows("blur")[0]
    assert "Did you mean 'leak'" in empty.fails("report --sweep", file, "--row leek")

    elsewhere = Report(empty, "--sweep", file, "--workspace other")
    assert elsewhere.figures() == {"sweep-accuracy"} and "lacks" in elsewhere.left_out["Audit and figures"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "has no trained model"),
        ("--sweep s.toml", "holds no sweep's results"),
        ("--sweep other.json", "holds no sweep's results"),
        ("--sweep lost.json", "lost.json"),
        ("--row a", "Give it with --sweep"),
        ("--out s.toml", "ends in .html"),
    ],
)
def test_bad_input_is_refused(empty, options, message):
    (empty.root / "s.toml").write_text(PIXELS)
    (empty.root / "other.json").write_text('{"results": []}')
    assert message in empty.fails("report", options)


@given(st.integers(2, 80), st.sampled_from([100, 250, 1000]), st.sampled_from(["time", "channel", "band"]))
def test_the_parts_of_each_kind_make_up_the_whole_signal(samples, rate, kind):
    signals, usual = np.random.default_rng(samples).normal(size=(2, 3, samples)), np.ones((3, samples))
    parts = [each for each in parts_of("abc", np.arange(samples) / rate, rate) if each[0]["kind"] == kind]
    removed = sum(signals - without(signals, usual, *each) for each in parts)
    np.testing.assert_allclose(removed, signals - usual, atol=1e-9)


@pytest.mark.parametrize(("band", "hz"), [("delta", 2), ("theta", 6), ("alpha", 10), ("beta", 20), ("gamma", 60)])
def test_a_band_takes_its_own_wave_with_it(band, hz):
    times = np.arange(250) / 250
    wave = np.sin(2 * np.pi * hz * times + 1)[None, None]
    left = {part["name"]: without(wave, 0, part, mask).var() / wave.var() for part, mask in parts_of("", times, 250)}
    assert left[band] < 0.15 and all(left[name] > 0.9 for name in ("delta", "beta", "gamma") if name != band)


def test_sensors_are_placed_by_name_or_not_at_all():
    for channels, left, right in ((POSTERIOR_EEG, "O1", "O2"), (POSTERIOR_MEG, "MLO21", "MRO21")):
        places = places_of(tuple(channels))
        assert len(places) == 17 and all(y < 0 for _, y in places.values())
        assert places[channels.index(left)][0] < 0 < places[channels.index(right)][0]
    assert not places_of(tuple(f"{bank}{number}" for bank in "ABCD" for number in range(1, 33)))
    assert not places_of(("Fz", "Cz", "Pz", "Oz"))
