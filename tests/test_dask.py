"""A real scheduler and worker processes, all on the loopback address."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
from helpers import array, manifest

distributed = pytest.importorskip("distributed")

SWEEP = """
subjects = [1, 2]
seeds = [0, 1]
train = { blend = "pixels", image_network = "small", fusion = "centre", epochs = 2 }
"""
WORKER = """
import asyncio, sys, distributed
{prelude}
async def main():
    async with distributed.Worker(
        sys.argv[1], host="127.0.0.1", nthreads=2, dashboard=False, dashboard_address="127.0.0.1:0", memory_limit=0
    ) as worker:
        await worker.finished()
asyncio.run(main())
"""
# The first worker to finish an epoch stops there, so that it is certain to be killed in the middle of a run.
STALLS = """
import contextlib, logging, os, pathlib, threading
from stages.train import fitting
logging.getLogger("caia").addHandler(logging.StreamHandler())
logging.getLogger("caia").setLevel("INFO")
def save_and_stall(*arguments, save=fitting.save_checkpoint):
    with contextlib.suppress(FileExistsError):
        os.mkdir("stalled")
        save(*arguments)
        pathlib.Path("stalled", str(os.getpid())).touch()
        threading.Event().wait()
fitting.CHECKPOINT_SECONDS, fitting.save_checkpoint = -1, save_and_stall
"""
UNMOUNTED = """
import pathlib
pathlib.Path.exists = lambda path, real=pathlib.Path.exists: "caia-workspace" not in path.parts and real(path)
"""


class Cluster:
    def __init__(self, stack, folder):
        self._stack, self.folder, self.workers = stack, folder, {}
        http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        self.scheduler = distributed.LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=http
        )
        stack.enter_context(self.scheduler)
        self.address = self.scheduler.scheduler_address

    def add_workers(self, count, prelude=""):
        """In another folder and with other thread counts than the command, as on another machine."""
        command = [sys.executable, "-c", WORKER.format(prelude=prelude), self.address]
        log = self._stack.enter_context((self.folder / "log").open("a"))
        for _ in range(count):
            threads = {"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}  # they outnumber the cores
            process = subprocess.Popen(command, cwd=self.folder, stderr=log, env=os.environ | threads)
            self._stack.enter_context(process)
            self._stack.callback(process.kill)
            self.workers[process.pid] = process
        self.scheduler.wait_for_workers(len(self.workers), timeout=120)


@pytest.fixture
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path_factory.mktemp("workers"))


@pytest.fixture
def project(empty, simulated):
    (empty.root / "s.toml").write_text(SWEEP)
    return empty.with_data(simulated("nice"))


def test_results_equal_the_local_ones_though_a_worker_is_killed(project, cluster):
    cluster.add_workers(2, STALLS)
    with project.start("sweep s.toml --json --scheduler", cluster.address) as sweep:
        try:
            while not (stalled := list(cluster.folder.glob("stalled/*"))):
                assert sweep.poll() is None, sweep.stderr.read()
                time.sleep(0.02)
            cluster.workers[int(stalled[0].name)].kill()
            output, log = sweep.communicate(timeout=300)
        finally:
            sweep.kill()
    assert sweep.returncode == 0, log
    assert json.loads(output) == project.json("sweep s.toml --workspace local")
    assert len(project.folders()) == 12  # 2 of epochs, pictures, saliency, 4 models and their scores
    for folder in project.folders():
        local = project.root / "local" / folder.relative_to(project.workspace)
        assert manifest(folder)["files"] == manifest(local)["files"]
    worked = (cluster.folder / "log").read_text()
    assert (worked.count(": built in"), worked.count(": resuming")) == (12, 1)
    assert not (project.workspace / "choices.json").exists()


def test_features_are_extracted_in_shards(empty, cluster):
    empty.ok("simulate things-eeg data/things-eeg --layout ubp --subjects 1 --images 30 --exemplars 2 --test-images 4")
    cluster.add_workers(2)
    options = "features --layer stage1 --views original --json"
    result = empty.ok(options, "--scheduler", cluster.address)
    (made,) = json.loads(result.stdout)["artifacts"]
    assert result.stderr.count("features rows") == 2
    assert (made["built"], made["pictures"], made["computed"]) == (True, 34, 0)
    (left,) = empty.workspace.glob("artifacts/features/*")
    assert np.array_equal(array(left, "features"), array(empty.made(options, "--workspace local"), "features"))

    (empty.root / "s.toml").write_text('features.layer = "stage1"\ntrain = { preset = "ridge", fusion = "original" }')
    swept = empty.ok("sweep s.toml --workspace swept --json --scheduler", cluster.address)
    assert swept.stderr.count("features rows") == 2
    assert [path.name for path in empty.root.glob("swept/artifacts/features/*")] == [left.name]
    assert json.loads(swept.stdout)["results"] == empty.json("sweep s.toml --workspace local")["results"]


def test_a_worker_that_cannot_see_the_workspace(project, cluster):
    cluster.add_workers(1, UNMOUNTED)
    error = project.fails("sweep s.toml --scheduler", cluster.address)
    assert f"A Dask worker cannot see the workspace {project.workspace}" in error
    assert project.folders() == set()


@pytest.mark.parametrize("command", ["sweep s.toml", "features"])
def test_an_unreachable_scheduler(project, monkeypatch, command):
    monkeypatch.setattr("stages.sweep.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert f"No Dask scheduler answers at '{address}'" in project.fails(command, "--scheduler", address)


@pytest.mark.parametrize("address", ["=", "=tcp://127.0.0.1:port", "=pigeon://127.0.0.1:0"])
def test_a_malformed_address(project, address):
    assert "as tcp://HOST:PORT" in project.fails(f"sweep s.toml --scheduler{address}")


def test_a_scheduler_that_goes_away(project, cluster):
    with project.start("sweep s.toml --threads 1 --scheduler", cluster.address) as sweep:
        try:
            assert "no workers yet" in sweep.stderr.readline()
            cluster.scheduler.close()
            assert sweep.wait(120) == 1
            assert sweep.stderr.read().startswith("error: The Dask scheduler was lost.")
        finally:
            sweep.kill()


def test_without_dask(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "stages.sweep.cluster", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install distributed" in project.fails("sweep s.toml --scheduler tcp://127.0.0.1:0")
