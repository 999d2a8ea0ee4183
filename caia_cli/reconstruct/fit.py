from collections.abc import Mapping
from typing import Any

from caia_cli.options import DEFAULT_WORKSPACE, Device, DeviceName, Json, WorkspaceOption, opened
from caia_cli.output import note, show_artifacts
from caia_cli.settings_options import options_from
from stages.reconstruct.settings import FitSettings


def fit_columns(info: Mapping[str, Any]) -> dict[str, object]:
    columns = {
        "subject": info["subject"] + " (simulated)" * info["simulated"],
        "latents": f"{info['n_latents']:,} {info['latent_model']}",
        **{f"alpha {variant}": f"{alpha:,.5g}" for variant, alpha in info["alpha"].items()},
    }
    gains = " ".join(f"{gain:.2f}" for gain in info["gains"])
    return columns | ({"gains, low to high": gains} if gains else {})


def note_cautions(info: Mapping[str, Any]) -> None:
    for caution in info["cautions"]:
        note(f"caution, {info['subject']}: {caution}")


@options_from(FitSettings)
def fit(
    options: dict[str, Any],
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Learn the frequency filter, and ridge to the latents.

    Ridge is fitted both with and without the filter.

    Example: caia reconstruct fit --bands 16
    """
    from stages.pipeline.redrawing import Redrawing

    with opened(folder) as (workspace, choices):
        choices.choose("fit", options)
        plan = Redrawing(workspace, choices, device)
        note(f"using encode: {', '.join(f'{name}={value}' for name, value in plan.encode_settings.in_key().items())}")
        made = plan.carry_out([plan.fit(subject) for subject in plan.subjects()])
    for each in made:
        note_cautions(each.info)
    show_artifacts(workspace, [(each, fit_columns(each.info)) for each in made], json, "reconstruct decode")
