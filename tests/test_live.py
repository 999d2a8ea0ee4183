import json
import subprocess
import sys
import threading
import time
import tracemalloc
import uuid
from contextlib import closing

import mne
import numpy as np
import psutil
import pytest
from command_line import next_command
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from travel import GALLERY, TEST, scores_of

from caia_cli.live_view import View
from stages.datasets.events import recording_of
from stages.datasets.settings import SourceSettings
from stages.errors import CaiaError
from stages.live import listening, session
from stages.live.listening import Listener
from stages.live.lsl import configure, lsl, search
from stages.live.replay import LINGER_SECONDS
from stages.live.session import Session
from stages.live.settings import LiveSettings
from stages.portable import Decoder

RATE, START = 1000, 5000.0
IDLE_SENDER = """import sys, time
from stages.live.lsl import configure, lsl
configure(network=False)
outlet = lsl.StreamOutlet(lsl.StreamInfo(sys.argv[1], "", 1, 0, "int32", ""))
time.sleep(120)
"""


@pytest.fixture(autouse=True)
def _on_loopback(monkeypatch):
    monkeypatch.delenv("LSLAPICFG", raising=False)
    configure(network=False)


@pytest.fixture(scope="module")
def decoder(exported_once, tmp_path_factory):
    root = exported_once.root
    return Decoder(root / "caia-model", root / "gallery", tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module")
def rig(exported_once, decoder):
    raw = mne.io.read_raw(exported_once.root / TEST, preload=True, verbose="error")
    chain = decoder.chain(recording_of(raw, SourceSettings()))

    def start(repetitions=1):
        started = Session(decoder.ranker, repetitions, 6, 0.02)
        started.start_signal(chain)
        return started

    def expected(*onsets):
        marked = raw.copy().set_annotations(mne.Annotations(onsets, 0, "x"))
        return [ranking.scores for ranking in decoder.decode(marked)]

    return start, raw, expected, decoder.pictures


def fed(live, samples, stamps, chunk=500):
    for at in range(0, len(stamps), chunk):
        yield from live.add_samples(samples[at : at + chunk], stamps[at : at + chunk])
        yield from live.finished()


def timed(raw):
    return raw.get_data().T, START + np.arange(raw.n_times) / RATE


def of_type(lines, kind):
    return [line for line in lines if line["type"] == kind]


def listen(project, name, *options):
    streams = "--signal", name, "--markers", f"{name}-markers"
    result = project.ok("live caia-model", GALLERY, *streams, "--top 6", *options)
    assert next_command(result.stderr) == f"decode caia-model RECORDING {GALLERY} --top 6"
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_live_on_a_replayed_recording_ranks_as_decode_does(exported):
    exported.ok("preprocess custom --highpass 1 --lowpass 40 --reference average --trigger-delay 0.016")
    exported.ok("train --epochs 1")
    exported.ok("export-model --overwrite")
    raw, name = mne.io.read_raw(exported.root / TEST, preload=True, verbose="error"), uuid.uuid4().hex
    raw.info["bads"] = ["Pz"]
    mne.concatenate_raws([raw, raw.copy()]).save(exported.root / "two_raw.fif", verbose="error")
    with exported.start("replay two_raw.fif --speed 20 --name", name) as replay:
        try:
            lines = listen(exported, name, "--stop-after 3 --repetitions all")
            printed, log = replay.communicate(timeout=60)
            assert "13.2 s and 38 markers" in printed and next_command(log) == "live MODEL --gallery FOLDER"
        finally:
            replay.kill()
    decoded = exported.json("decode caia-model two_raw.fif", GALLERY, "--repetitions all --top 6")
    ranked, pictures = of_type(lines, "ranking"), decoded["pictures"]
    for key in ("event", "marker", "repetitions"):
        assert [line[key] for line in ranked] == [event[key] for event in decoded["events"]]
    np.testing.assert_allclose(scores_of(ranked, pictures), scores_of(decoded["events"], pictures), atol=1e-6)
    assert max(line["repetitions"] for line in ranked) == 6
    assert len(of_type(lines, "gap")) == 1


def test_live_skips_what_a_replayed_recording_marks_bad(exported):
    raw, name = mne.io.read_raw(exported.root / TEST, verbose="error"), uuid.uuid4().hex
    raw.set_annotations(mne.Annotations([1, 3, 3.1, 5], [0, 0, 0.001, 0], ["a", "a", "BAD_blink", "a"]))
    raw.save(exported.root / "blink_raw.fif", verbose="error")
    with exported.start("replay blink_raw.fif --speed 20 --name", name) as replay:
        try:
            lines = listen(exported, name, "--events 3 --stop-after 20")
        finally:
            replay.kill()
    assert [line.get("repetitions") for line in lines if line["type"] in ("ranking", "skipped")] == [1, None, 1]


def test_by_default_only_markers_that_name_a_picture_are_averaged(rig):
    start, raw, _, pictures = rig
    live, (samples, stamps), name = start("auto"), timed(raw), pictures[0].rpartition("/")[2]
    markers = ["stimulus", "3", pictures[0], "stimulus", "3", name, pictures[1], pictures[0].partition("/")[0]]
    for number, marker in enumerate(markers):
        live.add_marker(marker, START + 1 + number / 2)
    ranked = of_type(fed(live, samples, stamps), "ranking")
    assert [line["repetitions"] for line in ranked] == [1, 1, 1, 1, 1, 2, 1, 1]


def outlets_of(name, channels, unit, source):
    about = lsl.StreamInfo(name, "EEG", len(channels), RATE, "float32", source)
    about.set_channel_names(channels)
    about.set_channel_units(unit)
    return [lsl.StreamOutlet(about), lsl.StreamOutlet(lsl.StreamInfo(f"{name}-markers", "", 1, 0, "int32", ""))]


def send_and_close(outlets, code, samples, stamps):
    outlets[1].push_sample(np.array([code]), stamps[0] + code)
    outlets[0].push_chunk(samples[:3500], stamps[:3500])
    time.sleep(LINGER_SECONDS)
    outlets.clear()


@pytest.mark.parametrize("source", ["", "amplifier"])
def test_decoding_goes_on_after_both_streams_drop_and_return_in_microvolts(exported, rig, source):
    _, raw, expected, pictures = rig
    name, (samples, stamps) = uuid.uuid4().hex, timed(raw)

    def send():
        for code, (unit, scale, order) in enumerate([("volts", 1, 1), ("microvolts", 1e6, -1)], 1):
            outlets = outlets_of(name, raw.ch_names[::order], unit, source)
            assert all(outlet.wait_for_consumers(30) for outlet in outlets)
            send_and_close(outlets, code, samples[:, ::order] * scale, stamps + 100 * code)

    threading.Thread(target=send, daemon=True).start()
    lines = listen(exported, name, "--events 2 --stop-after 30")
    assert [line["marker"] for line in of_type(lines, "ranking")] == ["1", "2"]
    np.testing.assert_allclose(scores_of(of_type(lines, "ranking"), pictures), expected(1, 2), atol=1e-4)
    assert {line["stream"] for line in of_type(lines, "dropped")} == {"signal", "markers"}


def test_what_came_while_live_was_busy_is_decoded_though_its_senders_are_gone(rig, decoder):
    _, raw, expected, pictures = rig
    name = uuid.uuid4().hex
    outlets = outlets_of(name, raw.ch_names, "volts", "")
    listener = Listener(decoder, LiveSettings(signal=name, markers=f"{name}-markers", top=6, stop_after=0.1))
    send_and_close(outlets, 2, *timed(raw))
    time.sleep(0.2)  # for the loss to reach the inlets
    np.testing.assert_allclose(scores_of(of_type(listener.lines(), "ranking"), pictures), expected(2), atol=1e-4)


def test_a_silent_signal_is_reported_until_it_speaks_again(rig, decoder, monkeypatch):
    monkeypatch.setattr(listening, "SILENCE", 0.1)
    name, (samples, stamps) = uuid.uuid4().hex, timed(rig[1])
    outlets = outlets_of(name, rig[1].ch_names, "volts", "")
    listener = Listener(decoder, LiveSettings(signal=name, markers=f"{name}-markers", stop_after=30))
    with closing(listener.lines()) as lines:
        states = (line["type"] for line in lines if line["stream"] == "signal")
        assert (next(states), next(states)) == ("connected", "dropped")
        outlets[0].push_chunk(samples[:10], stamps[:10])
        assert next(states) == "connected"


def test_pausing_markers_are_kept_beside_a_namesake_and_replaced_once_their_sender_hangs(rig, decoder, monkeypatch):
    monkeypatch.setattr(listening, "SILENCE", 0.1)
    name, searches = uuid.uuid4().hex, []
    signal = outlets_of(name, rig[1].ch_names, "volts", "")[0]

    def search_until_it_hangs(*seconds):
        searches.append(namesake.has_consumers)
        if len(searches) == 6:
            psutil.Process(sender.pid).suspend()  # its connection stays open, as after a pulled cable
        return search(*seconds)

    with subprocess.Popen([sys.executable, "-c", IDLE_SENDER, f"{name}-cues"]) as sender:
        try:
            listener = Listener(decoder, LiveSettings(signal=signal.name, markers=f"{name}-cues", stop_after=60))
            namesake = lsl.StreamOutlet(lsl.StreamInfo(f"{name}-cues", "", 1, 0, "int32", ""))
            monkeypatch.setattr(listening, "search", search_until_it_hangs)
            with closing(listener.lines()) as lines:
                states = (line["type"] for line in lines if line["stream"] == "markers")
                assert (next(states), next(states)) == ("connected", "dropped")
                assert searches[:6] == [False] * 6
                assert next(states) == "connected" and namesake.wait_for_consumers(30)
        finally:
            sender.kill()


def test_two_senders_that_are_alike_in_everything_are_refused(rig, decoder):
    name = uuid.uuid4().hex
    booths = [outlets_of(name, rig[1].ch_names, "volts", "amplifier") for _ in range(2)]
    with pytest.raises(CaiaError, match="Several streams may be the signal"):
        Listener(decoder, LiveSettings(signal=booths[0][0].name, markers=f"{name}-markers"))


def test_a_missing_stream_and_epochs_to_replay_are_refused(exported, simulated):
    message = exported.fails("live caia-model", GALLERY, "--signal absent --markers absent --wait 0.1")
    assert "Found no stream for --signal" in message
    assert "holds epochs" in exported.fails("replay", min(simulated("nice").rglob("*test.npy")))


@settings(max_examples=10)
@given(st.integers(7, 1024), st.integers(0, 6000), st.integers(0, 99))
def test_chunks_jitter_and_the_markers_arrival_change_no_ranking(rig, chunk, arrival, seed):
    start, raw, expected, pictures = rig
    live, (samples, stamps) = start(), timed(raw)
    stamps += np.random.default_rng(seed).uniform(-0.002, 0.002, len(stamps))
    lines = list(fed(live, samples[:arrival], stamps[:arrival], chunk))
    lines += live.add_marker("x", START + 2)
    lines += fed(live, samples[arrival:], stamps[arrival:], chunk)
    np.testing.assert_allclose(scores_of(of_type(lines, "ranking"), pictures), expected(2), atol=1e-6)
    assert not of_type(lines, "gap")
    assert bool(of_type(lines, "late")) == (arrival > 3100) or abs(arrival - 3100) < 5


def test_an_event_is_ranked_with_its_last_needed_sample_and_no_sooner(rig):
    live, (samples, stamps) = rig[0](), timed(rig[1])
    live.add_marker("x", START + 1)
    assert not list(fed(live, samples[:2000], stamps[:2000]))
    assert [line["type"] for line in fed(live, samples[2000:2001], stamps[2000:2001])] == ["ranking"]


def test_a_marker_that_comes_before_its_new_signal_waits_for_it(rig):
    live, (samples, stamps) = rig[0](), timed(rig[1])
    for second in (1.5, 100):
        live.add_marker("x", START + second)
    assert not list(fed(live, samples[:2000], stamps[:2000]))
    assert [(line["type"], line["event"]) for line in live.end_signal()] == [("skipped", 1)]


def test_one_search_finds_every_stream_of_this_machine():
    names = {uuid.uuid4().hex for _ in range(4)}
    outlets = [lsl.StreamOutlet(lsl.StreamInfo(name, "", 1, 0, "int32", "")) for name in names]
    assert {stream.name for stream in search()} >= {outlet.name for outlet in outlets}


def test_a_gap_costs_only_the_events_that_touch_it(rig):
    start, raw, expected, pictures = rig
    live, (samples, stamps), kept = start(), timed(raw), np.r_[:3000, 3300:6600]
    for second in (1, 2.5, 3.1, 3.4, 4):
        live.add_marker("x", START + second)
    lines = list(fed(live, samples[kept], stamps[kept]))
    (gap,) = of_type(lines, "gap")
    assert (gap["onset"] - START, gap["seconds"]) == pytest.approx((2.999, 0.3))
    assert [line["event"] for line in of_type(lines, "skipped")] == [2, 3, 4]
    np.testing.assert_allclose(scores_of(of_type(lines, "ranking"), pictures), expected(1, 4), atol=1e-6)


def test_markers_too_late_or_on_another_clock_are_reported_and_block_nothing(rig):
    live, samples = rig[0](), np.tile(rig[1].get_data().T, (6, 1))
    live.add_marker("clock", START + 1e6)
    lines = list(fed(live, samples, START + np.arange(len(samples)) / RATE))
    lines += [*live.add_marker("old", START + 1), *live.add_marker("recent", START + 30), *live.finished()]
    outcomes = {line["marker"]: line.get("problem", "ranked") for line in lines if line["type"] != "late"}
    assert "another clock" in outcomes["clock"]
    assert (outcomes["old"], outcomes["recent"]) == ("its marker came over 30 s late", "ranked")


def test_memory_stays_flat_even_if_every_marker_is_new(rig, monkeypatch):
    monkeypatch.setattr(session, "MARKERS_KEPT", 20)
    live, block, used = rig[0](None), rig[1].get_data().T[:1000], []
    tracemalloc.start()
    for second in range(300):
        live.add_marker(str(second), START + second + 0.5)
        lines = list(fed(live, block, START + second + np.arange(1000) / RATE, 1000))
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert [line["type"] for line in lines] == ["ranking"]
    assert used[-1] - used[100] < 10 * 17 * 63 * 8  # the evidence of ten markers, where 200 more came


def test_the_terminal_view_shows_names_as_text():
    view, console = View(), Console(width=100, record=True)
    top = [{"picture": "[bold]cat.jpg", "confidence": 0.5, "score": 1}]
    view.add({"type": "ranking", "event": 1, "marker": "\x1b[2Jx", "repetitions": 3, "calibrated": True, "top": top})
    view.add({"type": "gap", "onset": 1, "seconds": 0.25})
    console.print(view)
    shown = console.export_text()
    assert all(text in shown for text in ("Marker ?[2Jx, mean of 3", "50%", "[bold]cat.jpg", "a gap of 0.25 s"))
