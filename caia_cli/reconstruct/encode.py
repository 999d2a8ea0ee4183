from typing import Any

from caia_cli.options import DEFAULT_WORKSPACE, Device, DeviceName, Json, WorkspaceOption, opened
from caia_cli.output import show_artifacts
from caia_cli.settings_options import options_from
from stages.reconstruct.settings import EncodeSettings


@options_from(EncodeSettings)
def encode(
    options: dict[str, Any],
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Turn the training pictures into latents, by PCA or VDVAE.

    Example: caia reconstruct encode --model vdvae --weights imagenet64-iter-1600000-model-ema.th
    """
    from stages.pipeline.redrawing import Redrawing

    with opened(folder) as (workspace, choices):
        choices.choose("encode", options)
        plan = Redrawing(workspace, choices, device)
        made = plan.carry_out([plan.latents(subject) for subject in plan.subjects()])
    columns = {"subject": "subject", "model": "latent_model", "pictures": "pictures", "latents": "n_latents"}
    described = [(each, {title: each.info[name] for title, name in columns.items()}) for each in made]
    show_artifacts(workspace, described, json, "reconstruct fit")
