"""Fits the regressors from responses to latents: without the filter, and with it."""

from dataclasses import replace
from typing import Any

import numpy as np

from stages.reconstruct.artifact import latent_targets
from stages.reconstruct.origin import origin_of
from stages.reconstruct.prepare.artifact import read_digests, read_responses
from stages.reconstruct.reliability import reliability
from stages.reconstruct.ridge import Regression
from stages.reconstruct.settings import FitSettings
from stages.workspace.arrays import write_arrays
from stages.workspace.artifact import Job

COLLAPSED = 0.5  # of the latents' variance is left
NO_FILTER: dict[str, Any] = {"bands": 0, "loss": None, "gains": [], "band_edges": [], "band_shares": []}


def build_fit(job: Job, settings: FitSettings) -> dict[str, Any]:
    prepared, targets = job.inputs["prepared"], latent_targets(job.inputs)
    responses, pictures = read_responses(prepared, "train"), read_digests(prepared, "train")
    emphasis = np.ones(responses.shape[1], np.float32)
    if settings.weighting == "reliability":
        emphasis = reliability(responses, pictures, targets["unfiltered"])
    regression, rescale = Regression(responses, pictures, emphasis), settings.rescale == "held-out"
    del responses
    baseline = regression.fit(targets["unfiltered"], settings.alpha, rescale)
    fits, about, cautions = {"unfiltered": baseline}, NO_FILTER, list(prepared.info["cautions"])
    if "filtered" in targets:
        yardstick = targets["unfiltered"] if settings.loss == "yardstick" else None
        fitted = regression.fit(targets["filtered"], settings.alpha, rescale, yardstick)
        fits["filtered"] = replace(fitted, mean=baseline.mean) if yardstick else fitted
        kept = fitted.variance / (baseline.variance or 1)
        about = {name: job.inputs["filter"].info[name] for name in [*NO_FILTER, "learned"]} | {"variance_kept": kept}
        if not yardstick and kept < COLLAPSED:
            cautions.append(
                f"The filter has collapsed: it leaves {kept:.0%} of the latents' variance. "
                "The poster's loss rewards that; --loss yardstick does not."
            )
    arrays = {f"{variant}_{name}": getattr(fit, name) for variant, fit in fits.items() for name in ("mean", "scale")}
    write_arrays(job.out, emphasis=emphasis, **arrays)
    return {
        **{name: prepared.info[name] for name in ("dataset", "subject", "simulated", "n_train")},
        **origin_of(prepared.info),
        **{name: job.inputs["latents"].info[name] for name in ("latent_model", "n_latents")},
        **settings.model_dump(include={"weighting", "rescale"}),
        **about,
        "alpha": {variant: fit.alpha for variant, fit in fits.items()},
        "cautions": cautions,
    }
