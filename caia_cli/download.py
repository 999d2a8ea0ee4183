import os
import sys
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from caia_cli.hints import command_line, note_next
from caia_cli.options import Json, NoWorkspace, dataset_argument
from caia_cli.output import as_json, note, size, table
from caia_cli.settings_options import options_from
from stages.datasets.download.catalog import CATALOG
from stages.datasets.download.settings import DownloadSettings
from stages.errors import CaiaError

if TYPE_CHECKING:
    from stages.datasets.download.plan import Item

PASSWORD_VARIABLE = "CAIA_THINGS_PASSWORD"


@options_from(DownloadSettings)
def download(
    dataset: Annotated[str, dataset_argument(CATALOG)],
    options: dict[str, Any],
    mirror: Annotated[
        str | None,
        typer.Option("--mirror", envvar="CAIA_MIRROR", metavar="URL", help="Fetch https://HOST/PATH as URL/HOST/PATH."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the sizes and terms.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Fetch every subject without asking.")] = False,
    json: Json = False,
    workspace: NoWorkspace = None,
) -> None:
    """Fetch, check and unpack a public data set.

    Run it again to resume. The password of the THINGS pictures is asked for, or read from CAIA_THINGS_PASSWORD.

    Example: caia download things-eeg --subject 3
    """
    from stages.datasets.download import build
    from stages.datasets.download.plan import check_room, plan

    settings = DownloadSettings.checked({"dataset": dataset, "mirror": mirror, **options})
    items = plan(settings)
    wanted = [item for item in items if not item.present]
    missing = sum(item.missing_bytes for item in items)
    terms = {item.part.host.page: item.part.terms for item in items}
    typer.echo(_overview(settings, items, terms), err=json or not dry_run)
    if not dry_run:
        check_room(wanted)
        if not (yes or settings.subject) and any(item.group != "pictures" for item in wanted):
            _confirm_all_subjects(missing)
        build.download(wanted, _password(wanted))

    then = _next_words(settings, dry_run)
    if json:
        summary = {
            "dataset": settings.dataset,
            "release": settings.release_name,
            "source": str(settings.folder),
            "images": str(settings.picture_folder),
            "dry_run": dry_run,
            "total_bytes": sum(item.remote.size for item in items),
            "missing_bytes": missing if dry_run else 0,
            "downloaded_bytes": 0 if dry_run else missing,
            "files": [_described(item, dry_run) for item in items],
            "terms": [{"page": page, "terms": text} for page, text in terms.items()],
            "next": command_line(*then, workspace=workspace),
        }
        typer.echo(as_json(summary))
    elif not dry_run:
        typer.echo(f"Downloaded {size(missing)}. All is in place." if wanted else "Up to date: nothing to download.")
    note_next(*then, workspace=workspace)


def _overview(settings: DownloadSettings, items: list["Item"], terms: dict[str, str]) -> str:
    groups = {name: list(group) for name, group in groupby(items, lambda item: item.group)}
    rows = [
        {
            "part": name,
            "files": f"{len(group):,}",
            "size": size(sum(item.remote.size for item in group)),
            "to download": size(missing) if (missing := sum(item.missing_bytes for item in group)) else "nothing",
            "folder": "" if name == "total" else str(group[0].root),
        }
        for name, group in (groups | {"total": items}).items()
    ]
    lines = [f"{settings.dataset}, {settings.release_name} release", table(rows)]
    return "\n".join(lines + [f"terms of {page} - {text}" for page, text in terms.items()])


def _described(item: "Item", dry_run: bool) -> dict[str, object]:
    state = "present" if item.present else "missing" if dry_run else "fetched"
    where = item.target.parent if item.is_archive else item.target
    return {"name": item.remote.path, "part": item.group, "path": str(where), "bytes": item.remote.size, "state": state}


def _confirm_all_subjects(missing: int) -> None:
    if not (sys.stdin.isatty() and typer.confirm(f"Download every subject, {size(missing)}?", err=True)):
        raise CaiaError(f"Every subject together is {size(missing)}. Choose some with --subject, or add --yes for all.")


def _password(wanted: list["Item"]) -> str:
    locked = next((item for item in wanted if item.part.password_page), None)
    if not locked:
        return ""
    if password := os.environ.get(PASSWORD_VARIABLE):
        return password
    where = f"{locked.target.name} needs a password. Accept the terms at {locked.part.password_page} and read it there"
    if not sys.stdin.isatty():
        raise CaiaError(f"{where}, then set {PASSWORD_VARIABLE}; or leave the pictures out with --only recordings.")
    note(f"{where}.")
    return str(typer.prompt("Password", hide_input=True, err=True))


def _next_words(settings: DownloadSettings, dry_run: bool) -> list[str]:
    if settings.dataset == "alljoined" and not dry_run:
        return ["preprocess", "--help"]  # it has no reader of its own
    given: dict[str, list[Any]] = {
        "subject": [name.removeprefix("sub-") for name in settings.subject],
        "release": [settings.release_name] if len(CATALOG[settings.dataset]) > 1 else [],
        "source": [settings.source],
        "images": [settings.images],
        "only": [settings.only] if dry_run else [],
        "mirror": [settings.mirror] if dry_run else [],
    }
    command = ["download" if dry_run else "preprocess", settings.dataset]
    for option, values in given.items():
        if any(values):
            command += [f"--{option}", *map(str, values)]
    return command
