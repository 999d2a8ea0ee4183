"""Each preset gives settings for any stage, and they hold for that training run only."""

from typing import Any

Values = dict[str, Any]

# Published scores use a whole second. Files that end sooner give what they have.
FULL_SECOND = {"tmin": 0.0, "tmax": 1.0, "or_shorter": True}
ALL_CHANNELS = {"channels": ["all"]}
FINAL_EMBEDDING = {"layer": "final"}
# These equal the defaults of a plain network. They are listed so that a caia.toml that changes them is pointed out.
USUAL = {"epochs": 50, "learning_rate": 1e-4, "weight_decay": 1e-4, "dropout": 0.3, "confidence": 0.95}
# Published methods are the network alone, trained as their authors trained it.
PUBLISHED = {"decoder": "network", "regions": "mean", "regularise": False, "refit": False}
BASELINE = PUBLISHED | {"bands": False, "boundary": False, "fusion": "original", "picture_map": "none"}

# 'STAGE on meg' and 'STAGE loso' add to a stage's settings in that case. 'STAGE by default' yields to the user's.
PRESETS: dict[str, dict[str, Values]] = {
    "default": {},
    "linear": {"train": {"decoder": "linear"}},
    "full-second": {"preprocess": FULL_SECOND},
    "paper": {
        "preprocess": FULL_SECOND,
        "preprocess on meg": ALL_CHANNELS,
        "train": USUAL
        | {"blend": "pixels", "wavelet": "paper", "normalise": "both", "batch_size": 128}
        | {"boundary_weight": 0.01, "entropy_weight": 0.01},
        "train on meg": {"learning_rate": 5e-5, "boundary_weight": 0.005},
        "train loso": {"learning_rate": 1e-5},
    },
    "ubp": {
        "preprocess": FULL_SECOND,
        "preprocess on meg": ALL_CHANNELS,
        "features": FINAL_EMBEDDING,
        "train": USUAL | BASELINE | {"fusion": "uncertainty", "batch_size": 1024},
        "train loso": {"learning_rate": 1e-5},
    },
    "nice": {
        "preprocess": FULL_SECOND | ALL_CHANNELS,
        "features": FINAL_EMBEDDING,
        "train": BASELINE
        | {"encoder": "tsconv", "normalise": "both", "logit_scale": 1 / 0.07, "batch_size": 1000, "epochs": 200}
        | {"learning_rate": 2e-4, "momentum": 0.5, "weight_decay": 0},
    },
    "atm": {
        "preprocess": FULL_SECOND | ALL_CHANNELS,
        "features": FINAL_EMBEDDING,
        "train": BASELINE
        | {"encoder": "atm", "batch_size": 64, "epochs": 40, "learning_rate": 3e-4, "weight_decay": 0.01},
    },
    "ridge": {"features by default": {"layer": "middle"}, "train": {"encoder": "ridge"}},
    "best": {
        "preprocess by default": {"tmax": 0.6, "or_shorter": True},
        "preprocess on meg": ALL_CHANNELS,
        "train": {"ensemble": 3, "epochs": 100},
        "train loso": {"multi_positive": True, "mixup": True, "mean_shift": True},
    },
}


def preset_values(preset: str, stage: str, meg: bool, loso: bool) -> Values:
    sections = PRESETS[preset]
    on_meg = sections.get(f"{stage} on meg", {}) if meg else {}
    with_loso = sections.get(f"{stage} loso", {}) if loso else {}
    return sections.get(stage, {}) | on_meg | with_loso


def preset_defaults(preset: str, stage: str) -> Values:
    return PRESETS[preset].get(f"{stage} by default", {})
