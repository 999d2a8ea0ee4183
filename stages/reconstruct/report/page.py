"""Puts the page together from each subject's quality artifact and what that was made from."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from stages.reconstruct.metrics.protocols import EIGHT, METRICS
from stages.reconstruct.metrics.published import PUBLISHED
from stages.reconstruct.origin import is_as_published, origin_in_words
from stages.reconstruct.report.bands import pass_through
from stages.reconstruct.report.pictures import gallery
from stages.reconstruct.report.scores import READING, UNLIKE, Figures, cells, data_of
from stages.report.blocks import Block, Fact, Page, Section, Table, Text
from stages.workspace.artifact import Artifact
from stages.workspace.store import Workspace

MOST_ROWS = 120  # of all galleries together, which keeps the page near 3 MB
INCOMPARABLE = (
    "These scores cannot be ranked against the published ones, which need diffusion and the real NSD's nsdgeneral "
    "voxels from 37 or 40 scans."
)


def _parts(workspace: Workspace, quality: Artifact) -> dict[str, Artifact]:
    parts = {name: workspace.get(key) for name, key in quality.manifest.inputs.items()}
    return parts | {"quality": quality, "prepared": workspace.get(parts["redrawn"].manifest.inputs["prepared"])}


def _facts(scores: Sequence[Figures]) -> list[Fact]:
    facts = []
    for metric in ("pixcorr", "ssim", "pixel_two_way"):
        each = {name: [one["results"].get(name, {}).get(metric) for one in scores] for name in scores[0]["results"]}
        means = {name.replace("_", ", "): fmean(values) for name, values in each.items() if None not in values}
        if means:
            name, value = means.popitem()
            baseline = means.get(name.replace("filtered", "unfiltered"))
            detail = name + ("" if baseline is None else f"; {baseline:.3f} without the filter")
            facts.append(Fact(METRICS[metric].title, f"{value:.3f}", detail))
    rows, seen = (sum(one[name] for one in scores) for name in ("n_pictures", "test_pictures_in_train"))
    tested = Fact("Test rows", f"{rows:,}", f"{seen:,} with a picture from training", "warning" if seen else "plain")
    simulated = any(one["simulated"] for one in scores)
    data = Fact(
        "Data", "SIMULATED" if simulated else "real", scores[0]["modality"], "warning" if simulated else "plain"
    )
    return [*facts, tested, data]


def _beside_published(scores: Sequence[Figures]) -> Table:
    rows = [
        {"method": f"{one['subject']}, {name.replace('_', ', ')}", "data": data_of(one), **figures}
        for one in scores
        for name, figures in one["results"].items()
    ] + [{**row, "data": "published, NSD"} for row in PUBLISHED]
    lines = [{"method": row["method"], "data": row["data"]} | cells(row, list(EIGHT)) for row in rows]
    named = {
        row["source"]: [each["method"] for each in PUBLISHED if each["source"] == row["source"]] for row in PUBLISHED
    }
    sources = " ".join(
        f"{names[0]}{f' and the next {len(names) - 1}' * (len(names) > 1)}: {source}."
        for source, names in named.items()
    )
    missing = " 'caia reconstruct eval --download' fetches the missing networks." * bool(scores[0]["not_computed"])
    caption = f"Under the {scores[0]['protocol']} protocol. {READING}{missing} {UNLIKE}. {sources}"
    return Table("scores", "The eight metrics, beside published ones", lines, caption, rows)


def _differences(scores: Sequence[Figures]) -> list[Block]:
    def line(figures: Figures, name: str) -> dict[str, str]:
        change, low, high = (figures[name + end] for end in ("", "_low", "_high"))
        verdict = "better" if (change > 0) == METRICS[name].higher_is_better else "worse"
        return {
            "metric": METRICS[name].title,
            "change": f"{change:+.4f}",
            "95% interval": f"{low:+.4f} to {high:+.4f}",
            "reading": "no clear difference" if low <= 0 <= high else verdict,
        }

    rows = [
        {"subject": one["subject"], "pictures": pair.replace("_", ", ").replace(" - ", " minus ")} | line(figures, name)
        for one in scores
        for pair, figures in one["differences"].items()
        for name in METRICS
        if figures[name] is not None
    ]
    caption = "Paired by test picture. The intervals are not corrected for the number of lines."
    return [Table("differences", "What changes, picture by picture", rows, caption, folded=len(rows) > 12)] * bool(rows)


def _settings(every: Sequence[Mapping[str, Artifact]]) -> Table:
    rows = [
        {"subject": parts["redrawn"].info["subject"], "stage": stage, "key": artifact.key}
        | {"settings": ", ".join(f"{name}={value}" for name, value in artifact.manifest.settings.items())}
        for parts in every
        for stage, artifact in parts.items()
    ]
    return Table("artifacts", "Artifacts", rows, "'caia status' lists them.", folded=True)


def _fits(drawn: Sequence[Figures]) -> Table:
    rows = [
        {
            "subject": one["subject"],
            "training rows": f"{one['n_train']:,}",
            "latents": f"{one['n_latents']:,} {one['latent_model'].upper()}",
            "filter": f"{one['bands']} bands, {one['loss']} loss" if one["bands"] else "none",
            "weighting": one["weighting"],
            "rescaling": one["rescale"],
        }
        | {f"alpha, {variant}": f"{alpha:,.5g}" for variant, alpha in one["alpha"].items()}
        for one in drawn
    ]
    return Table("fits", "The fit", rows, "Fitted on training rows alone. Each picture depends on its own response.")


def _filter(workspace: Workspace, redrawn: Artifact) -> Block:
    key = redrawn.manifest.inputs.get("filter")
    return pass_through(redrawn.info, workspace.get(key).info["filter_rows"] if key else 0)


def page_of(workspace: Workspace, qualities: Sequence[Artifact]) -> Page:
    every = [_parts(workspace, quality) for quality in qualities]
    scores, drawn = [quality.info for quality in qualities], [parts["redrawn"].info for parts in every]
    cautions = dict.fromkeys(f"{one['subject']}: {caution}" for one in [*drawn, *scores] for caution in one["cautions"])
    warnings = [Text(text, "warning") for text in cautions]
    prepared = [parts["prepared"].info for parts in every]
    alike = all(map(is_as_published, prepared)) and all("refined_unfiltered" in one["results"] for one in scores)
    unlike = [] if alike else [Text(INCOMPARABLE, "warning")]
    subjects = ", ".join(f"{one['subject']} ({origin_in_words(one)})" for one in prepared)
    return Page(
        "Redrawn pictures",
        f"{scores[0]['dataset']}, {subjects}." + " The headline figures are means over subjects." * (len(scores) > 1),
        _facts(scores),
        [
            Section("Pictures", [*warnings, *(gallery(parts, MOST_ROWS // len(every)) for parts in every)]),
            Section("Frequency filter", [_filter(workspace, parts["redrawn"]) for parts in every]),
            Section("Scores", [*unlike, _beside_published(scores), *_differences(scores)]),
            Section("Method", [_fits(drawn), _settings(every)]),
        ],
    )
