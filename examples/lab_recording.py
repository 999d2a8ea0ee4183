"""From a lab's own BrainVision recording to a score. Takes about two minutes.

python examples/lab_recording.py FOLDER

The first half makes a stand-in for your files, with a simulated subject. The second half is all that you would run.
"""

import shlex
import subprocess
import sys
from pathlib import Path

import mne
import pandas as pd
from harness import caia, command

CAP = "Fp1 Fp2 F7 F3 F4 F8 FC5 FC1 FC2 FC6 T7 C3 Cz C4 T8 CP5 CP1 CP2 CP6 P7 P3 Pz P4 P8 PO7 PO8 O1 Oz O2"
SCREEN_DELAY = 0.016


def make_stand_in(folder, pictures):
    """study/session.vhdr, whose markers are all 'S  1', the presentation program's log, and the pictures."""
    size = ["--images", pictures, "--test-showings", 10]
    caia(folder, "simulate", "custom", "study", "--layout", "eeglab", "--subjects", 1, *size)
    study = folder / "study"
    blocks = sorted((study / "sub-01").glob("*.set"))
    raw = mne.concatenate_raws([mne.io.read_raw(path).pick(CAP.split()) for path in blocks])
    onsets = raw.annotations.onset[[text.startswith("Stimulus") for text in raw.annotations.description]]
    raw.set_annotations(mne.Annotations(onsets - SCREEN_DELAY, 0, "Stimulus/S  1")).export(study / "session.vhdr")
    log = pd.concat(pd.read_csv(path.with_suffix(".csv")) for path in blocks)
    log.rename(columns={"image": "Bild"})[["Bild", "split"]].fillna("-").to_csv(study / "log.csv", sep=";", index=False)
    for path in (study / "sub-01").iterdir():
        path.unlink()
    (study / "SIMULATED.json").write_text("{}")  # keeps the label on scores, although the files are new


READING = "--table study/log.csv --columns image=Bild --marker S1 --channels P7 P3 Pz P4 P8 PO7 PO8 O1 Oz O2"
STEPS = [
    f"inspect study {READING}",
    f"preprocess custom --source study {READING} --lowpass 40 --reject 300 --trigger-delay {SCREEN_DELAY}",
    "saliency",
    "train",
    "eval --topk 1 5",
]

if __name__ == "__main__":
    mne.set_log_level("error")
    home = Path(sys.argv[1])
    home.mkdir(parents=True, exist_ok=True)
    if not (home / "study").exists():
        make_stand_in(home, 500)
    for step in STEPS:
        print(f"\n$ caia {step}", flush=True)
        subprocess.run(command(*shlex.split(step)), cwd=home, check=True)
