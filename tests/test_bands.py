import csv
import json

import numpy as np
import pytest
import pywt
from helpers import first
from PIL import Image

from stages.model.wavelets import PAPER_MORLET


def pywavelets_gain(scale, frequencies, rate, wavelet):
    """What PyWavelets' transform does to sine waves, worked at ten times the rate to be exact."""
    sines = np.sin(2 * np.pi * np.array(frequencies)[:, None] * np.arange(40 * rate) / (10 * rate))
    filtered = pywt.cwt(sines, [10 * scale], wavelet, method="fft", precision=16)[0][0].real
    return np.abs(filtered[:, 10 * rate : 30 * rate]).max(1)


@pytest.mark.parametrize(("option", "wavelet"), [("morlet", PAPER_MORLET), ("mexh", "mexh")])
def test_peaks_and_half_power_edges_agree_with_pywavelets(trained, option, wavelet):
    trained.ok("train --subject 3 --epochs 3 --learning-rate 0.02 --wavelet", option)
    bands = trained.json("export-bands")["bands"]
    assert abs(bands[2]["peak_hz"] - 10.5) > 0.05, "the scales have moved, so these are measurements"
    for band in bands[2:4]:
        peak = band["peak_hz"]
        frequencies = [peak, band["low_hz"], band["high_hz"], 0.95 * peak, 1.05 * peak]
        gains = pywavelets_gain(band["scale"], frequencies, 250, wavelet)
        assert gains[1:3] / gains[0] == pytest.approx([0.5**0.5] * 2, abs=0.01)
        assert gains.argmax() == 0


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
