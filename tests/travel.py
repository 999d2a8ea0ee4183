"""A simulated lab with a tiny picture network, and the model that it exports."""

import timm
import torch
from helpers import Project
from safetensors.torch import save_file

SIMULATE = (
    "simulate custom data/custom --subjects 1 --images 48 --exemplars 2 --test-images 6 --days 1 --test-showings 3"
)
TEST, TRAIN = "data/custom/sub-01/day1_test_raw.fif", "data/custom/sub-01/day1_train_raw.fif"
GALLERY = "--gallery gallery"


def save_tiny_backbone(folder):
    torch.manual_seed(0)
    save_file(timm.create_model("test_vit").state_dict(), folder / "tiny.safetensors")


def lab_with_model(folder, layout="fif"):
    project = Project(folder)
    project.ok(SIMULATE, "--layout", layout)
    save_tiny_backbone(folder)
    project.ok("preprocess custom")
    project.ok("features --backbone timm:test_vit --weights tiny.safetensors")
    project.ok("train --epochs 1")
    project.ok("export-model")
    for row in (folder / "data/custom/sub-01/day1_test.csv").read_text().splitlines()[2:]:
        image = row.split(",")[1]
        (folder / "gallery" / image).parent.mkdir(parents=True, exist_ok=True)
        (folder / "gallery" / image).write_bytes(next(folder.glob(f"data/**/{image}")).read_bytes())
    return project


def scores_of(events, pictures):
    """Events that each list the whole gallery, as a matrix."""
    return [[{each["picture"]: each["score"] for each in event["top"]}[name] for name in pictures] for event in events]
