import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, Project, first

TABLES = Path(__file__).parents[1] / "examples/tables"
PAPER = Path(__file__).resolve().parents[2] / "shared/papers/caia.txt"
SMALL = "--set train.epochs=1 train.image_network=small"
PIXELS = '[train]\nblend = "pixels"\nimage_network = "small"\nepochs = 1\n'


@pytest.fixture
def project(empty, simulated):
    return empty.with_data(simulated("nice"))


def write(project, text, name="s.toml"):
    (project.root / name).parent.mkdir(exist_ok=True)
    (project.root / name).write_text(text, encoding="utf-8")
    return project


def exported(project, suffix, name="s"):
    return (project.workspace / f"exports/sweeps/{name}.{suffix}").read_text(encoding="utf-8")


def test_runs_are_those_of_caia_train_and_the_table_averages_them(project):
    write(project, f'subjects = [1, 2]\nseeds = [0, 1]\n{PIXELS}fusion = "centre"')
    built = project.builds("sweep s.toml")
    assert built == ["epochs"] * 2 + ["model"] * 4 + ["pictures", "saliency"] + ["scores"] * 4
    assert project.builds("sweep s.toml") == []
    assert not (project.workspace / "choices.json").exists()

    swept = json.loads(exported(project, "json"))
    keys = [result["run"] for result in swept["results"]]
    evaluated = project.json("eval --run", *keys)["results"]
    assert [(each["seed"], each["subject"][-1]) for each in evaluated] == [(0, "1"), (0, "2"), (1, "1"), (1, "2")]
    a, b, c, d = (each["top1"] for each in evaluated)
    mean, spread = (a + b + c + d) / 4, abs(a + b - c - d) / 2 / 2**0.5
    (line,) = csv.DictReader(exported(project, "csv").splitlines())
    figures = [float(line[name]) for name in ("sub-01_top1", "sub-02_top1_sd", "mean_top1", "mean_top1_sd")]
    assert figures == pytest.approx([(a + c) / 2, abs(b - d) / 2**0.5, mean, spread])
    assert f"{100 * mean:.1f} ± {100 * spread:.1f} /" in exported(project, "md")
    assert [np.mean(each["hits"]["top1"]) for each in swept["results"]] == pytest.approx([a, b, c, d])

    # The last run of the sweep, trained with no run before it.
    options = "--blend pixels --image-network small --epochs 1 --fusion centre --subject 2 --seed 1"
    alone = project.made("train --workspace alone", options)
    in_sweep = project.workspace / "artifacts/model" / keys[-1]
    assert alone.name == in_sweep.name
    assert (alone / "weights.safetensors").read_bytes() == (in_sweep / "weights.safetensors").read_bytes()


def test_only_the_file_and_the_command_line_set_anything(project):
    write(project, "[train]\nepochs = 7\ndropout = 0.1\nseed = 4\n[saliency]\ng = 2", "caia.toml")
    project.ok("preprocess things-eeg --subject 2 3 --tmax 0.2 --test-repetitions 2")
    project.ok("saliency --w0 0.4")
    project.ok("train --subject 3 --blend pixels --image-network small --epochs 1")
    before = (project.workspace / "choices.json").read_bytes()
    write(
        project,
        """
        [train]
        epochs = 1
        width = 8
        [[row]]
        name = "plain"
        [[row]]
        name = "own"
        preprocess.tmax = 0.5
        saliency.w0 = 0.6
        train = { preset = "paper", epochs = 2, batch-size = 9, width = 16, image_network = "small" }
        """,
    )
    plan = project.json("sweep s.toml --dry-run --set train.width=32")
    assert {(run["subject"], run["seed"]) for run in plan["runs"]} == {(f"sub-0{n}", 0) for n in "123"}
    names = ["tmax", "test_repetitions", "w0", "g", "epochs", "dropout", "batch_size", "width", "blend"]
    flat = {row: {**each["preprocess"], **each["saliency"], **each["train"]} for row, each in plan["settings"].items()}
    assert [flat["plain"][name] for name in names] == [0.25, None, 0.5, 3, 1, 0.3, 256, 32, "features"]
    assert [flat["own"][name] for name in names] == [0.5, None, 0.6, 3, 2, 0.3, 9, 32, "pixels"]
    assert (
        "does not use preprocess.test_repetitions=2 saliency.g=2"
        in project.ok("sweep s.toml --row own --subject 2").stderr
    )
    assert (project.workspace / "choices.json").read_bytes() == before


def test_a_sweep_writes_a_file_that_repeats_it_alone(project):
    project.data.rename(project.root / 'my "data"')
    rows = '[[row]]\nname = "é"\ncross.preprocess.tmax = [0.2, 0.3]\ntrain.loso = true\n[[row]]\nname = "b"\n'
    write(project, f'{PIXELS}fusion = "centre"\n{rows}[published]\nscores = [{{name = "é", top1 = 5, source = "x"}}]')
    options = "--subject 2 --seed 3 --set train.batch_size=8 --row", Path("é, tmax=0.3"), "--source", Path('my "data"')
    before, elsewhere = project.json("sweep s.toml", *options), Project(project.root / "elsewhere")
    write(elsewhere, exported(project, "toml", "s-repeat"))
    write(elsewhere, "[train]\ndropout = 0.1", "caia.toml")
    shutil.copytree(subject := first(project.root / 'my "data"', "sub-01"), subject.with_name("sub-04"))
    after = elsewhere.json("sweep s.toml")
    assert after["results"] == before["results"] and len(after["results"]) == 1
    assert [(row["name"], row["mean"]) for row in after["rows"]] == [
        (row["name"], row["mean"]) for row in before["rows"]
    ]


def test_a_file_without_a_source_never_follows_the_study_that_was_used_last(project):
    def planned():
        return project.json("sweep s.toml --dry-run")["settings"]["s"]["preprocess"]["source"]

    shutil.copytree(write(project, PIXELS).data, project.root / "pilot")
    project.ok("preprocess things-eeg --subject 1 --source pilot")
    assert planned() == str(project.data)
    project.data.rename(project.root / "main")
    assert planned() == str(project.root / "pilot")
    project.ok("preprocess things-eeg --subject 1 --source main")
    assert "Choose one with --source" in project.fails("sweep s.toml --dry-run")


def test_a_sweep_that_redraws_from_epochs_repeats_with_its_preprocessing(project):
    write(
        project, 'subjects = 1\nprepare.dataset = "epochs"\npreprocess.tmax = 0.1\nencode.components = 2\nfit.bands = 0'
    )
    before, elsewhere = project.json("sweep s.toml"), Project(project.root / "elsewhere")
    assert before["settings"]["s"]["preprocess"]["tmax"] == 0.1
    assert write(elsewhere, exported(project, "toml", "s-repeat")).json("sweep s.toml")["results"] == before["results"]


def test_crossing_skips_combinations_that_mean_the_same(project):
    write(
        project,
        """
        [cross]
        train.protocol = ["paired", "zero-shot"]
        [[row]]
        name = "a"
        cross.train.fusion = ["attention", "center"]
        [[row]]
        name = "b"
        train.protocol = "zero-shot"
        cross.saliency.w0 = [0.3, 0.7]
        """,
    )
    assert list(project.json("sweep s.toml --dry-run")["settings"]) == [
        "a, paired, fusion=attention",
        "a, zero-shot, fusion=centre",
        "a, zero-shot, fusion=attention",
        "b, w0=0.3",
        "b, w0=0.7",
    ]
    assert list(project.json("sweep s.toml --dry-run --row b --set saliency.w0=0.1")["settings"]) == ["b"]
    assert project.folders() == set()


def test_a_source_is_found_from_the_file_or_from_the_command(project):
    project.data.rename(project.root / "elsewhere")
    write(project, '[preprocess]\nsource = "../elsewhere"', "sweeps/near.toml")
    write(project, '[preprocess]\nsource = "gone"')
    near = project.json("sweep sweeps/near.toml --dry-run")["runs"]
    given = project.json("sweep s.toml --dry-run --source elsewhere")["runs"]
    assert len(near) == 3
    assert [run["run"] for run in near] == [run["run"] for run in given]


def test_a_failed_run_is_shown_and_the_others_finish(project):
    rows = '[[row]]\nname = "bad"\npreprocess.channels = "Nope"\n[[row]]\nname = "good"'
    result = write(project, f"subjects = 1\nseeds = [0, 1]\n{PIXELS}{rows}").run("sweep s.toml")
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("error: 2 of 4 runs failed, first 'bad' at epochs sub-01: ")
    assert result.stderr.count("failed: ") == 1  # the epochs are not tried again for the second seed
    assert re.search(r"bad .* failed +failed\ngood .*SIMULATED, 6-way +\d", result.stdout)
    assert re.search(r"'bad' failed at .*Nope", exported(project, "md"))
    stored = json.loads(exported(project, "json"))
    assert [each["row"] for each in stored["results"] + stored["failed"]] == ["good", "good", "bad", "bad"]


def test_a_crash_leaves_no_mean_of_the_other_subjects(project, monkeypatch):
    from stages.train import build

    def second_runs_out(job, *arguments, real=build.build_model):
        if job.inputs["test"].info["subject"] == "sub-02":
            raise MemoryError("no room")
        return real(job, *arguments)

    with monkeypatch.context() as patched:
        patched.setattr(build, "build_model", second_runs_out)
        (row,) = json.loads(write(project, PIXELS).run("sweep s.toml --json").stdout)["rows"]
    assert [cell is None for cell in [*row["subjects"].values(), row["mean"]]] == [False, True, False, True]
    (failure,) = row["failures"]
    assert failure.startswith("Out of memory while building model sub-02.") and "the setting train.blend" in failure
    assert project.builds("sweep s.toml") == ["model", "scores"]


def test_names_stay_text(project):
    published = """[published]\nsource = "A & B"\nscores = [{ name = '[1] *x*', top1 = 5 }]"""
    write(project, f"title = '50% <b>'\n{PIXELS}[[row]]\nname = '=a_b|\\input{{c}}'\n{published}")
    project.ok("sweep s.toml --subject 1")
    assert [line["name"] for line in csv.DictReader(exported(project, "csv").splitlines())] == [
        r"'=a_b|\input{c}",
        "[1] *x*",
    ]
    for text in (r"# 50% \<b\>", r"| =a\_b\|\\input{c} ", r"| \[1\] \*x\* (published)", "5.0 / -"):
        assert text in exported(project, "md")
    for text in (r"{50\% ", r"=a\_b\textbar{}\textbackslash{}input\{c\} ", "{[}1{]} {*}x{*} (published)", r"A \& B"):
        assert text in exported(project, "tex")


GOOD = '[[row]]\nname = "good"\n[[row]]\nname = "b"\n'


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("title = oops", "", "s.toml is not TOML"),
        ("seed = [1]", "", "Unknown setting 'seed'. Did you mean 'seeds'?"),
        ("seeds = [-1]", "", "seeds cannot be '-1'"),
        ("[trian]", "", "Did you mean 'train'?"),
        ("[train]\nseed = 1", "", "Write seeds = [...]"),
        (GOOD + "train.epoch = 1", "", "row 'b': [train]: Unknown setting 'epoch'. Did you mean 'epochs'?"),
        (GOOD + "train.epochs = 0", "--row good", "row 'b': epochs cannot be '0'"),
        (GOOD + "train.mean_shift = true", "", "row 'b': --mean-shift is for"),
        (GOOD + 'train.image_network = "small"', "", "row 'b': --image-network is for --blend pixels"),
        (GOOD + "cross.saliency.w0 = [0.5, 2]", "", "row 'b': w0 cannot be '2'"),
        (GOOD + "cross.saliency.w0 = 0.5", "", "cross.saliency needs lists"),
        (GOOD + "saliency.w0 = 1\ncross.saliency.w0 = [0.5]", "", "both set and crossed"),
        (GOOD + 'preprocess.source = "gone"', "", "row 'b': "),
        (GOOD + '[[row]]\nname = "b"', "", "Two rows are called 'b'"),
        (GOOD + "[[row]]\ntrain.epochs = 1", "", "Row 3 has no name"),
        ('[published]\nscores = [{ name = "x", top1 = 1 }]', "", "Score 1 has no source"),
        ('[published]\nscores = [{ name = "x", top1 = 101, source = "y" }]', "", "top1 cannot be '101'"),
        (GOOD, "--row god", "Did you mean 'good'?"),
        (GOOD, "--subject 1 9", "has no sub-09"),
        (GOOD, "--set epochs=1", "write STAGE.NAME=VALUE"),
        (GOOD, "--set train.epoch=1", "--set: [train]: Unknown setting 'epoch'. Did you mean 'epochs'?"),
        (GOOD, "--threads 0", "threads cannot be '0'"),
        (GOOD, "--out s.toml", "--out needs a folder"),
    ],
)
def test_bad_input_stops_before_any_work(project, text, options, expected):
    assert expected in write(project, text).fails("sweep s.toml", options)
    assert project.folders() == set()


def test_every_table_plans_with_the_authors_settings(project):
    project.ok("simulate things-meg data/things-meg --layout ubp --subjects 2", TINY)
    project.ok("preprocess things-eeg --subject 1 2 --channels occipital --source", project.data)
    counts = {}
    for path in sorted(TABLES.glob("*.toml")):
        rows = project.json("sweep", path, "--dry-run --subject 1", SMALL)["settings"]
        counts[path.stem.split("-")[0]] = len(rows)
        for name, row in rows.items() if path.stem != "presets" else ():
            signal, train = row["preprocess"], row["train"]
            all_channels = "meg" in path.stem or train["preset"] in ("nice", "atm")
            assert (signal["tmin"], signal["tmax"]) == (0, 1)
            assert signal["channels"] == ["all" if all_channels else "posterior"]
            assert train["preset"] == "paper" or path.stem[:6] in ("table1", "table2")
            if train["attention"]:
                twins = [rows[f"{name.rpartition(', ')[0]}, {protocol}"] for protocol in ("paired", "zero-shot")]
                assert twins[0]["train"] == twins[1]["train"] | {"protocol": "paired"}
    assert counts == {"presets": 6} | {f"table{n}": rows for n, rows in enumerate([10, 10, 12, 7, 6, 8, 6, 6], 1)}


@pytest.mark.skipif(not PAPER.exists(), reason="the paper is not beside the checkout")
@pytest.mark.parametrize("number", range(1, 9))
def test_published_scores_are_the_papers(number):
    printed = re.search(rf"^Table {number}:.*?\n\n", PAPER.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)[0]
    (path,) = TABLES.glob(f"table{number}-*.toml")
    ours = re.findall(r"top1 = ([\d.]+), top5 = ([\d.]+)", path.read_text())
    assert ours == re.findall(r"(\d+\.\d) (\d+\.\d)$", printed, re.MULTILINE)


def test_the_fusion_table_runs_small(project):
    rows = project.json("sweep", TABLES / "table4-fusion.toml", "--subject 1", SMALL)["rows"]
    assert [(row["name"], row["protocol"], row["data"]) for row in rows[-5:]] == [
        ("Learnable mask", "zero-shot", "simulated"),
        ("Learnable mask", "external", "real"),
        ("Attention, paired", "paired", "simulated"),
        ("Attention, zero-shot", "zero-shot", "simulated"),
        ("Attention", "paired", "real"),
    ]
    assert (rows[-1]["published"], rows[-1]["mean"]) == (True, {"top1": 0.703, "top5": 0.961})
    for suffix in ("md", "tex"):
        text = (project.workspace / f"exports/sweeps/table4-fusion.{suffix}").read_text(encoding="utf-8")
        assert text.count("PAIRED") == 3  # two rows and the note


def test_unusable_u2net_weights_fail_only_their_row(project):
    write(project, "not a network", "u2net.pth")
    options = "--subject 1", SMALL, "saliency.weights=u2net.pth train.protocol=paired --json"
    result = project.run("sweep", TABLES / "table5-saliency.toml", *options)
    found = json.loads(result.stdout)
    assert (result.exit_code, [each["row"] for each in found["failed"]]) == (1, ["U2Net"])
    assert [each["row"] for each in found["results"]] == ["Spectral residual", "Fine-grained"]


def test_help_needs_neither_torch_nor_dask():
    command = [sys.executable, "-X", "importtime", "-m", "caia_cli", "sweep", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "caia_cli.sweep" in imports
    assert not re.search(r"\| +(torch|dask|distributed)$", imports, re.MULTILINE)
