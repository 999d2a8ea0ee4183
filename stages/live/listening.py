"""Feeds a session from a signal stream and a marker stream, and finds either again when it drops."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from stages.datasets.triggers import code_key
from stages.errors import CaiaError, a_few
from stages.live.inlet import Inlet
from stages.live.lsl import SEARCH_SECONDS, Kind, choose, configure, search
from stages.live.session import CHUNK, Line, Session
from stages.live.settings import LiveSettings
from stages.portable.decoder import Decoder

log = logging.getLogger("caia")

KINDS: tuple[Kind, Kind] = ("signal", "markers")
POLL_SECONDS = 0.02  # a sample ends the wait at once
SILENCE = 2.0  # seconds without a sample until the signal counts as dropped
RETRY_SECONDS, PATIENT_SEARCH = 0.5, 2.0


class Listener:
    def __init__(self, decoder: Decoder, settings: LiveSettings) -> None:
        self._decoder, self._settings = decoder, settings
        self._session = Session(decoder.ranker, settings.repetitions, settings.top, settings.jitter)
        self._wanted = {code_key(code) for code in settings.marker}
        self._inlets: dict[Kind, Inlet] = {}
        self._dropped: set[Kind] = set()
        self._heard: dict[Kind, float] = {}
        self._silence: dict[Kind, float] = {}
        configure(settings.network)
        streams = self._await_streams()
        # Two streams of one machine share a clock, and estimating it for each would only add error.
        self._clocks_differ = len({stream.hostname for stream in streams.values()}) > 1
        for kind, stream in streams.items():
            try:
                self._connect(kind, Inlet(stream, self._clocks_differ))
            except (RuntimeError, TimeoutError):
                name = stream.name
                raise CaiaError(f"The stream '{name}' does not answer. Check its sender and the firewall.") from None
        self._heard["signal"] = time.monotonic()
        self._searcher = ThreadPoolExecutor(len(KINDS))
        self._searches: dict[Kind, Future[Inlet | None]] = {}

    def _await_streams(self) -> dict[Kind, Any]:
        settings, deadline = self._settings, time.monotonic() + self._settings.wait
        log.info("waiting for streams %s", "on the network" if settings.network else "on this machine")
        while True:
            streams = search()
            found = {kind: choose(streams, kind, getattr(settings, kind)) for kind in KINDS}
            if not (missing := [kind for kind in KINDS if found[kind] is None]):
                return found
            if time.monotonic() > deadline:
                seen = a_few((f"'{stream.name}'" for stream in streams), 12) or "none"
                wider = "" if settings.network else " For streams of another computer, add --network."
                raise CaiaError(
                    f"Found no stream for --{missing[0]} in {settings.wait:g} s; streams seen: {seen}. "
                    f"Start its sender, or 'caia replay'.{wider}"
                )

    def _connect(self, kind: Kind, inlet: Inlet) -> None:
        if kind == "signal":
            try:
                recording, self._scales = inlet.as_recording(self._decoder.signal.kind, self._settings.unit)
                self._session.start_signal(self._decoder.chain(recording))
            except CaiaError:
                inlet.close()
                raise
        if kind in self._inlets:
            self._inlets[kind].close()
        self._inlets[kind], self._heard[kind], self._silence[kind] = inlet, time.monotonic(), 0

    def _status(self, kind: Kind, is_dropped: bool) -> Iterator[Line]:
        if is_dropped != (kind in self._dropped):
            self._dropped ^= {kind}
            name = self._inlets[kind].about.name
            yield {"type": "dropped" if is_dropped else "connected", "stream": kind, "name": name}

    def _find_again(self, kind: Kind, inlet: Inlet) -> Inlet | None:
        """The same inlet if its sender answers, else its successor's. Runs in a thread, as the other stream goes on."""
        time.sleep(RETRY_SECONDS)
        known = inlet.about
        for seconds in (SEARCH_SECONDS, PATIENT_SEARCH):  # one lost reply must not cost a working stream
            streams = search(seconds)
            if inlet.is_lost:
                break
            if known.uid in {stream.uid for stream in streams}:
                if kind == "signal":
                    choose(streams, kind, known.name)  # says so if a successor waits beside the silent one
                return inlet
        if (stream := choose(streams, kind, known.name)) is None:
            return None
        if stream.hostname != known.hostname and not self._clocks_differ:
            raise CaiaError(f"'{stream.name}' is now on {stream.hostname}, which has another clock. Start live again.")
        return Inlet(stream, self._clocks_differ)

    def _follow(self, kind: Kind, found: Inlet | None) -> Iterator[Line]:
        if found is not self._inlets[kind]:
            yield from self._status(kind, True)
            if found:
                if kind == "signal":
                    yield from self._session.end_signal()
                self._connect(kind, found)
                yield from self._status(kind, False)
        elif kind == "markers":  # they may pause for as long as they like
            self._heard[kind] = time.monotonic()
            yield from self._status(kind, found.is_lost)

    def _watch(self, kind: Kind) -> Iterator[Line]:
        """A connection can outlive its sender, so silence is reason enough to search."""
        inlet = self._inlets[kind]
        if inlet.is_lost or self._silence[kind] > SILENCE:
            if inlet.is_lost or kind == "signal":
                yield from self._status(kind, True)
            if kind not in self._searches:
                self._searches[kind] = self._searcher.submit(self._find_again, kind, inlet)
        if kind in self._searches and self._searches[kind].done():
            try:
                yield from self._follow(kind, self._searches.pop(kind).result())
            except (CaiaError, RuntimeError, TimeoutError) as error:
                log.warning("cannot reconnect: %s", error)

    def _take(self, kind: Kind, seconds: float) -> list[tuple[Any, float]]:
        if taken := self._inlets[kind].take(CHUNK, seconds):
            self._heard[kind] = time.monotonic()
        self._silence[kind] = time.monotonic() - self._heard[kind]  # here, so that slow ranking does not count
        return taken

    def _step(self) -> Iterator[Line]:
        signal = self._take("signal", POLL_SECONDS)
        arrived, markers = time.perf_counter(), self._take("markers", 0)
        for values, stamp in markers:
            yield from self._status("markers", False)
            marker = values[0] if isinstance(values[0], str) else f"{values[0]:.15g}"
            if not self._wanted or code_key(marker) in self._wanted:
                yield from self._session.add_marker(marker, stamp)
        if signal:
            yield from self._status("signal", False)
            samples, stamps = map(np.array, zip(*signal, strict=True))
            yield from self._session.add_samples(samples * self._scales, stamps)
        for line in self._session.finished():
            yield line | {"latency_ms": 1000 * (time.perf_counter() - arrived)}
        for kind in KINDS:
            yield from self._watch(kind)

    def lines(self) -> Iterator[Line]:
        """Until the signal has been silent for `stop_after` seconds, or for ever."""
        try:
            for kind in KINDS:
                yield {"type": "connected", "stream": kind, "name": self._inlets[kind].about.name}
            while self._silence["signal"] < (self._settings.stop_after or np.inf):
                yield from self._step()
            yield from self._session.finished(final=True)
        finally:
            for inlet in self._inlets.values():
                inlet.close()
