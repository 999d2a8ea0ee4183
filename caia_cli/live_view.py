"""The terminal's picture of a live session: the latest ranking as bars, above a short history."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from rich.bar import Bar
from rich.console import Group
from rich.table import Table
from rich.text import Text

from caia_cli.output import printable

HISTORY = 8
SENTENCES = {
    "connected": "{stream}: connected to '{name}'",
    "dropped": "{stream}: '{name}' has dropped; waiting for it",
    "gap": "signal: a gap of {seconds:.3g} s",
    "late": "event {event}: its marker came {seconds:.3g} s late",
    "skipped": "event {event}, marker {marker}: skipped: {problem}",
    "ranking": "event {event}, marker {marker} x{repetitions}: {top[0][picture]} {about}{top[0][confidence]:.0%}",
}


def sentence(line: Mapping[str, Any]) -> str:
    return printable(SENTENCES[line["type"]].format_map({**line, "about": "~" * (not line.get("calibrated"))}))


class View:
    def __init__(self) -> None:
        self._latest: Mapping[str, Any] | None = None
        self._history: deque[Text] = deque(maxlen=HISTORY)

    def add(self, line: Mapping[str, Any]) -> None:
        self._latest = line if line["type"] == "ranking" else self._latest
        self._history.appendleft(Text(sentence(line), "dim" if line["type"] in ("ranking", "connected") else "yellow"))

    def __rich__(self) -> Group:
        bars, line = Table.grid(padding=(0, 2)), self._latest
        title = "Waiting for a marker. Ctrl-C ends."
        if line:
            title = f"Marker {printable(line['marker'])}, mean of {line['repetitions']}"
            for each in line["top"]:
                confidence = f"{'~' * (not line['calibrated'])}{each['confidence']:.0%}".rjust(5)
                bars.add_row(confidence, Bar(1, 0, each["confidence"], width=30), Text(printable(each["picture"])))
        return Group(Text(title, "bold"), bars, Text(), *self._history)
