import pytest
from helpers import manifest


def settings_of(project, command):
    return manifest(project.made(command))["settings"]


def test_options_beat_the_file_which_beats_the_defaults(trained):
    (trained.root / "caia.toml").write_text("[train]\nepochs = 1\nseed = 7\nsubject = 2\nbatch-size = 8")
    found = settings_of(trained, "train --seed 9")
    assert (found["epochs"], found["seed"], found["batch_size"], found["dropout"]) == (1, 9, 8, 0.3)


def test_a_preset_holds_for_its_own_run_and_yields_to_the_file(trained):
    def window(options):
        trained.ok("train --subject 3 --epochs 1", options)
        return trained.json("eval")["results"][0]["window"]

    assert window("--preset full-second") == [0, 0.996]
    assert window("") == [0, 0.248]
    (trained.root / "caia.toml").write_text("[preprocess]\ntmax = 0.5")
    assert window("--preset full-second") == [0, 0.5]
    assert "caia.toml overrides tmax" in trained.ok("run").stderr


def test_a_source_added_to_the_file_replaces_the_default_one(trained, simulated):
    (trained.root / "caia.toml").write_text(f"[preprocess]\nsource = '{simulated('ubp')}'")
    trained.ok("train --epochs 1")
    assert trained.json("eval")["results"][0]["release"] == "ubp"


def test_editing_the_file_makes_results_stale(trained):
    (trained.root / "caia.toml").write_text("[features]\ngrid = 2")
    assert "grid was 4, now 2" in trained.ok("status").stdout
    assert trained.builds("run") == ["bands", "features", "features", "model", "scores"]


@pytest.mark.parametrize(
    "text",
    [
        b'[preprocess]\nchannels = ["O1", "Oz"]\nsubject = [3]',
        b'\xef\xbb\xbf[preprocess]\r\n\r\nchannels = "o1, OZ"\r\nsubject = "SUB-03"\r\ntmax = "0.25"\r\n',
    ],
)
def test_spellings_of_the_same_settings_give_the_same_artifact(trained, text):
    expected = trained.made("preprocess --subject 03 things-eeg --channels O1 Oz")
    (trained.root / "caia.toml").write_bytes(text)
    assert trained.made("preprocess things-eeg") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[train]\nepoch = 3", "Unknown setting 'epoch'. Did you mean 'epochs'?"),
        ("[trian]\nepochs = 3", "Did you mean 'train'?"),
        ("epochs = 3", "Put settings under [preprocess]"),
        ("[train]\nepochs = 'many'", "epochs cannot be 'many'"),
        ("[train]\nepochs = 3,5", "line 2"),
    ],
)
def test_a_mistake_in_the_file_is_located(empty, text, message):
    (empty.root / "caia.toml").write_text(text)
    error = empty.fails("train")
    assert "caia.toml" in error and message in error
