"""Which sections a report has, and in what order."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from importlib.metadata import version

from stages.errors import a_few
from stages.parallel import progress
from stages.report.alignment import embedding_figure, similarity_figure
from stages.report.blocks import Block, LeftOut, Page, Section, Text, or_reason
from stages.report.blurring import blur_figure
from stages.report.filtering import band_figure, signal_figure
from stages.report.methods import methods
from stages.report.quality import quality_table, reliability_figure
from stages.report.removal import DESCRIPTIVE, removal_figure
from stages.report.retrieval import examples, gallery
from stages.report.runs import Run, by_method
from stages.report.scores import facts, score_blocks
from stages.report.settings_table import settings_table
from stages.report.sweep_table import Summary
from stages.report.sweeps import sweep_facts, sweep_section
from stages.report.training import training_figure

MOST_REMOVALS = 6  # methods


def _removals(runs: Sequence[Run]) -> list[Block]:
    groups, title = by_method(runs), "Score lost when a part of the signal is removed"
    blocks: list[Block] = [Text(DESCRIPTIVE, "warning")]
    for number, alike in enumerate(groups[:MOST_REMOVALS], 1):
        heading = f"{title} ({alike[0].name})" if len(groups) > 1 else title
        blocks.append(or_reason(heading, removal_figure, f"removal-{number}" if number > 1 else "removal", alike))
    if len(groups) > MOST_REMOVALS:
        blocks.append(LeftOut("Further methods", "Name fewer models with --run."))
    return blocks


def _which(runs: Sequence[Run]) -> list[Text]:
    notes = []
    if len(runs) > 1:
        notes.append(f"Figures of a single model show {runs[0].name}; --subject or --run chooses another.")
    if any(run.settings["ensemble"] > 1 for run in runs):
        notes.append("Of an ensemble, scores and similarities are the whole's. Other figures show its first member.")
    return [Text(" ".join(notes))] if notes else []


def _sections(runs: Sequence[Run]) -> list[Section]:
    first = runs[0]
    contents: dict[str, Callable[[], Sequence[Block]]] = {
        "Scores": lambda: score_blocks(runs),
        "Retrieval": lambda: [gallery("Every query", runs), or_reason("Successes and failures", examples, first)],
        "Inside the model": lambda: [
            *_which(runs),
            or_reason("Saliency, blur and attention", blur_figure, first),
            or_reason("Before and after the band filter", signal_figure, first),
            or_reason("Frequency bands", band_figure, runs),
            or_reason("Similarity of matched pairs", similarity_figure, runs),
            or_reason("Brain and picture embeddings", embedding_figure, first),
            or_reason("Training", training_figure, runs),
        ],
        "Where the information is": lambda: _removals(runs),
        "Data quality": lambda: [quality_table(runs), or_reason("Reliability over time", reliability_figure, runs)],
        "Methods": lambda: [methods(runs), settings_table(runs)],
    }
    sections = []
    with progress("report", len(contents), "section") as bar:
        for title, make in contents.items():
            sections.append(Section(title, make()))
            bar.update()
    return sections


def _made() -> str:
    return f"Made by caia {version('caia')} on {date.today().isoformat()}."


def run_page(runs: Sequence[Run]) -> Page:
    presets = ", ".join(dict.fromkeys(run.result["preset"] for run in runs))
    subjects = a_few(dict.fromkeys(run.result["subject"] for run in runs), 4)
    return Page(f"Picture decoding: {subjects}", f"Preset: {presets}. {_made()}", facts(runs), _sections(runs))


def sweep_page(sweep: Summary, runs: Sequence[Run], choice: str) -> Page:
    """`choice` says which `runs` are shown in detail, or why none is."""
    top, sections = sweep_facts(sweep), [sweep_section(sweep)]
    if not runs:
        return Page(sweep["title"], _made(), top, [*sections, Section("Runs", [LeftOut("Audit and figures", choice)])])
    scores, *others = _sections(runs)
    unsaid = [block for block in scores.blocks if not isinstance(block, Text) or block not in sections[0].blocks]
    audit = next(fact for fact in facts(runs) if fact.label == "Audit")
    top.append(replace(audit, label=f"Audit of {len(runs)} of these runs"))
    return Page(sweep["title"], _made(), top, [*sections, Section("In detail", [Text(choice), *unsaid]), *others])
