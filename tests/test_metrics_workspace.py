import csv
from pathlib import Path

import numpy as np
import pytest
from helpers import SHARED, array, needs_shared
from pictured import save_study
from scipy import io, stats

from stages.reconstruct.metrics.measure import Judge


def test_the_filter_is_scored_beside_its_baseline_with_a_paired_interval(empty):
    save_study(empty.root / "study", range(30, 38))
    empty.ok("reconstruct run --source study --gains 1 0 0 0")
    assert empty.builds("reconstruct eval") == []
    assert empty.builds("reconstruct eval --protocol brain-diffuser --csv each.csv") == ["quality"]
    (found,) = empty.json("reconstruct eval --protocol brain-diffuser")["subjects"]
    assert (found["protocol"], found["seen_in_training"]) == ("brain-diffuser", False)
    assert list(found["results"]) == ["unfiltered", "filtered"]

    empty.ok("reconstruct decode --out drawn")
    outside = empty.json("reconstruct eval --pictures drawn/filtered --truth drawn/seen --protocol brain-diffuser")
    assert found["results"]["filtered"].items() <= outside.items()
    filtered, unfiltered = (array(Path(found["path"]), f"{name}_ssim") for name in ("filtered", "unfiltered"))
    paired, interval = found["differences"]["filtered - unfiltered"], stats.ttest_rel(filtered, unfiltered)
    assert (paired["ssim_low"], paired["ssim_high"]) == pytest.approx(interval.confidence_interval())
    assert paired["clip"] is None
    with open(empty.root / "each.csv") as file:
        assert [float(row["ssim"]) for row in csv.DictReader(file)] == [*unfiltered, *filtered]


def test_test_pictures_from_training_are_labelled(empty):
    save_study(empty.root / "study", [0, 31, 32])
    np.save(path := empty.root / "study/subj01/nsd_test_fmriavg_nsdgeneral_sub1.npy", np.load(path) + 1)
    empty.ok("reconstruct run --source study --bands 0 --no-unseen")
    assert "SEEN IN TRAINING" in empty.ok("reconstruct eval").stdout.splitlines()[0]
    (found,) = empty.json("reconstruct eval")["subjects"]
    assert (found["seen_in_training"], list(found["results"]), found["differences"]) == (True, ["unfiltered"], {})


@needs_shared
@pytest.mark.parametrize(
    ("file", "known"), [("digit69_28x28", (0.782, 0.944)), ("miyawaki_structured_28x28", (0.965, 0.990))]
)
def test_a_plain_ridge_on_real_fmri_gets_its_known_pixel_scores(file, known):
    data = io.loadmat(SHARED / f"fmri/{file}.mat")
    train, test = ((data[name] - data["fmriTrn"].mean(0)) / data["fmriTrn"].std(0) for name in ("fmriTrn", "fmriTest"))
    mean = data["stimTrn"].mean(0)
    drawn = test @ train.T @ np.linalg.solve(train @ train.T + 100 * np.eye(len(train)), data["stimTrn"] - mean) + mean

    def as_bytes(rows):
        """Stretched, which no correlation notices, and not clipped."""
        scaled = np.rint((rows - rows.min()) / np.ptp(rows) * 255).astype(np.uint8)
        return scaled.reshape(-1, 28, 28, 1).repeat(3, -1)

    values = Judge(as_bytes(data["stimTest"]), "mindeye").pixel_identification({"ridge": as_bytes(drawn)})["ridge"]
    assert (values["pixel_correlation"].mean(), values["pixel_two_way"].mean()) == pytest.approx(known, abs=0.001)
