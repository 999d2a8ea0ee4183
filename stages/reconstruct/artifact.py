"""Reads what encode and fit leave."""

from collections.abc import Mapping

import numpy as np

from stages.reconstruct.prepare.artifact import read_digests, read_responses
from stages.reconstruct.ridge import Fitted, Regression, Targets
from stages.workspace.arrays import open_array, read_array, row_numbers
from stages.workspace.artifact import Artifact
from stages.workspace.rows import IDS

LATENTS_OF = {"unfiltered": "latents", "filtered": "filtered"}  # the input that each regressor is fitted to


def latent_targets(inputs: Mapping[str, Artifact]) -> dict[str, Targets]:
    """The targets of the unfiltered regressor and, if there is one, of the filtered."""
    digests, found = read_digests(inputs["prepared"], "train").tolist(), {}
    for variant, name in LATENTS_OF.items():
        if name in inputs:
            row_of = row_numbers(inputs[name].path, IDS)
            rows = np.array([row_of[digest] for digest in digests])
            found[variant] = Targets(open_array(inputs[name].path, "latents"), rows)
    return found


def read_regression(inputs: Mapping[str, Artifact]) -> Regression:
    prepared, emphasis = inputs["prepared"], read_array(inputs["fit"].path, "emphasis")
    return Regression(read_responses(prepared, "train"), read_digests(prepared, "train"), emphasis)


def read_fitted(fit: Artifact, variant: str) -> Fitted:
    mean, scale = (read_array(fit.path, f"{variant}_{name}") for name in ("mean", "scale"))
    return Fitted(fit.info["alpha"][variant], mean, scale)
