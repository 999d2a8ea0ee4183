import csv
import json

import numpy as np
import pytest
from helpers import first, pywavelets_impulse_response
from PIL import Image


@pytest.mark.parametrize("wavelet", ["morlet", "mexh"])
def test_peaks_and_half_power_edges_agree_with_pywavelets(trained, wavelet):
    trained.ok("train --subject 3 --epochs 3 --learning-rate 0.02 --wavelet", wavelet)
    bands = trained.json("export-bands")["bands"]
    assert abs(bands[2]["peak_hz"] - 10.5) > 0.05, "the scales have moved, so these are measurements"
    for band in bands[2:4]:
        finely = pywavelets_impulse_response(wavelet, 10 * band["scale"], 2500)  # at ten times the rate
        gain, frequencies = np.abs(np.fft.rfft(finely, 250_000)), np.fft.rfftfreq(250_000, 1 / 2500)
        passed = frequencies[gain >= gain.max() / 2**0.5]
        expected = [frequencies[gain.argmax()], passed.min(), passed.max()]
        assert [band["peak_hz"], band["low_hz"], band["high_hz"]] == pytest.approx(expected, abs=0.05)


def test_bands_keep_their_frequencies_at_100_hz(trained, simulated):
    trained.ok("preprocess things-eeg --source", simulated("authors-17"))
    trained.ok("train --epochs 1")
    bands = trained.json("export-bands")["bands"]
    assert [band["peak_hz"] for band in bands[:4]] == pytest.approx([2.5, 6, 10.5, 21.5], abs=0.1)
    assert 40 <= bands[4]["peak_hz"] <= bands[4]["high_hz"] == 50


def test_250_ms_cannot_resolve_delta_from_theta_but_a_second_can(trained):
    short = {band["name"]: band["unresolved_from"] for band in trained.json("export-bands")["bands"]}
    assert short == {"delta": ["theta"], "theta": ["delta"], "alpha": [], "beta": [], "gamma": []}
    assert "not from theta" in trained.ok("export-bands").stdout
    trained.ok("train --subject 3 --epochs 1 --preset full-second")
    assert all(band["resolved"] for band in trained.json("export-bands")["bands"])


def test_json_csv_and_plots_are_written_for_every_subject(trained):
    trained.ok("train --subject 1 2 --epochs 1")
    printed = trained.json("export-bands --out bands")
    out = trained.root / "bands"
    assert json.loads((out / "bands.json").read_text()) == printed
    assert sum(band["weight"] for band in printed["bands"]) == pytest.approx(1)
    rows = list(csv.DictReader((out / "bands.csv").read_text().splitlines()))
    alpha = [float(row["information"]) for row in rows if row["name"] == "alpha"]
    assert len(alpha) == 2 and np.mean(alpha) == pytest.approx(printed["bands"][2]["information"])
    assert len(list(out.glob("*.png"))) == 2 and np.asarray(Image.open(first(out, "*.png"))).std() > 10


def test_a_model_without_bands_has_none_to_export(trained):
    trained.ok("train --subject 3 --epochs 1 --no-bands")
    assert "--no-bands" in trained.fails("export-bands")


def test_information_is_the_subjects_own_also_under_a_joint_model(trained):
    alone = trained.json("export-bands")["runs"][0]
    trained.ok("train --joint --subject 3 --epochs 1")
    assert trained.json("export-bands")["runs"][0]["validation_trials"] == alone["validation_trials"]
