"""Finds and opens Lab Streaming Layer streams."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from stages.datasets.recordings import describe, reading
from stages.datasets.trials import Recording
from stages.errors import CaiaError

try:
    from mne_lsl import lsl
except ImportError:
    raise CaiaError('Streams need mne-lsl. In a clone of caia, run: pip install ".[live]"') from None

Kind = Literal["signal", "markers"]

QUIET = "[log]\nlevel = -3\n"
THIS_MACHINE = (
    "[ports]\nIPv6 = disable\n[multicast]\nResolveScope = machine\nListenAddress = 127.0.0.1\n"
    # Only one stream of a machine hears the first query. The others are asked port by port, by default too late.
    "[lab]\nKnownPeers = {127.0.0.1}\n[tuning]\nMulticastMinRTT = 0.05\nUnicastMinRTT = 0.2\n"
)
SEARCH_SECONDS, OPEN_SECONDS = 0.5, 5.0
BADS = "bad_channels"  # caia's own node in a stream's description
UNITS = {"v": 1.0, "mv": 1e-3, "uv": 1e-6, "\N{GREEK SMALL LETTER MU}v": 1e-6, "t": 1.0, "pt": 1e-12, "ft": 1e-15}


def configure(network: bool) -> None:
    """Before any other call. A lab's own configuration file, named by LSLAPICFG, stays in force."""
    if "LSLAPICFG" not in os.environ:
        lsl.set_config_content(QUIET if network else QUIET + THIS_MACHINE)


def search() -> list[Any]:
    """All streams. They are chosen among here, because liblsl would paste a name into its query."""
    return lsl.resolve_streams(SEARCH_SECONDS)


def choose(streams: list[Any], kind: Kind, name: str | None) -> Any | None:
    def suits(stream: Any) -> bool:
        is_signal = stream.sfreq > 0 and stream.dtype != "string"
        return is_signal if kind == "signal" else not is_signal

    found = [stream for stream in streams if suits(stream) and name in (None, stream.name)]
    if len(found) > 1:
        names = ", ".join(sorted(f"'{stream.name}' on {stream.hostname}" for stream in found))
        raise CaiaError(f"Several streams may be the {kind}: {names}. Name one with --{kind}, or stop the others.")
    return next(iter(found), None)


@dataclass(frozen=True)
class Inlet:
    source: Any
    about: Any

    @classmethod
    def open(cls, stream: Any, kind: Kind, to_local_clock: bool) -> "Inlet":
        # Recovery keeps what is queued when a signal ends. Without it, the loss of a silent stream is noticed.
        flags = ["clocksync"] if to_local_clock else None
        source = lsl.StreamInlet(stream, recover=kind == "signal", processing_flags=flags)
        source.open_stream(OPEN_SECONDS)
        return cls(source, source.get_sinfo(OPEN_SECONDS))

    def as_recording(self, sensors: str, unit: str | None) -> tuple[Recording, np.ndarray]:
        """Also what turns each row into volts or teslas."""
        path = Path(f"The stream '{self.about.name}'")
        if not self.about.get_channel_names():
            raise CaiaError(f"{path} does not name its channels. Give them labels in the program that sends it.")
        with reading(path):
            info = self.about.get_channel_info()
        bads = self.about.desc.child_value(BADS).splitlines()
        info["bads"] = [name for name in bads if name in info.ch_names]
        stated = [unit or text or "" for text in self.about.get_channel_units() or [""] * len(info.ch_names)]
        # mne-lsl knows the spelt-out units and powers of ten.
        scales = [
            UNITS.get(text.casefold(), 10.0 ** row["unit_mul"]) for text, row in zip(stated, info["chs"], strict=True)
        ]
        return Recording(**describe(path, info, sensors)), np.array(scales)
