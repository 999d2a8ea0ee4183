"""Builds tasks on a Dask cluster. Only orders travel: all data go through the shared workspace."""

import logging
import math
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from stages.errors import CaiaError
from stages.pipeline.choices import Choices
from stages.pipeline.plan import Plan
from stages.preprocess.settings import PreprocessSettings
from stages.reconstruct.prepare.settings import DEFAULT_SOURCE, PrepareSettings
from stages.sweep import worker
from stages.sweep.tasks import Task, build_all
from stages.workspace.store import Workspace

try:
    import distributed
except ImportError:
    raise CaiaError("--scheduler needs Dask. Install it with: pip install distributed") from None

log = logging.getLogger("caia")

PICTURES_A_SHARD = 1000
CONNECT_SECONDS = 10


class Cluster:
    def __init__(self, client: Any, workspace: Workspace, token: Path, threads: int | None, workers: int) -> None:
        self._client, self._workspace, self._token, self._workers = client, workspace, token, workers
        self._threads = cache(lambda: threads or _local_threads())
        self._started: dict[Any, Task] = {}
        self._completed = distributed.as_completed(loop=client.loop)

    def _shard_count(self, task: Task) -> int:
        """Enough for workers that join later, too."""
        pictures = len(task.plan.pictures.sources) if isinstance(task.plan, Plan) else 0
        return max(self._workers, math.ceil(pictures / PICTURES_A_SHARD))

    def needs(self, task: Task) -> list[Task]:
        shards = worker.feature_shards(task, self._shard_count(task))
        return [*task.inputs(), *(replace(task, step=shard) for shard in shards)]

    def start(self, task: Task) -> None:
        plan, root, key = task.plan, self._workspace.root, task.step.key
        choices, shards, redraws = _with_places(plan.choices), self._shard_count(task), not isinstance(plan, Plan)
        order = worker.Order(
            root, self._token, choices, plan.device, self._threads(), task.subject, key, shards, redraws
        )
        self._workspace.digests.save()  # or each worker would read every source file again
        self._workspace.notes.save()
        future = self._client.submit(worker.carry_out, order, key=f"{task.step.stage}-{key}-{self._token.stem}")
        self._started[future] = task
        self._completed.add(future)

    def finish_one(self) -> tuple[Task, str | None]:
        future = next(self._completed)
        task = self._started.pop(future)
        try:
            failure = future.result()
        except distributed.KilledWorker:
            return task, f"{task.step.title}: every worker that tried it died. Give the workers more memory or time."
        finally:
            future.release()  # so that Dask does not repeat it when its worker dies later
        if not failure:
            log.info("%s: built by a worker (%s)", task.step.title, task.step.key)
            self._workspace.built.add(task.step.key)
            for shard in worker.feature_shards(task, self._shard_count(task)):
                shutil.rmtree(self._workspace.path_of(shard), ignore_errors=True)
        return task, failure


def _with_places(choices: Choices) -> Choices:
    """./data would mean another folder on a worker."""
    prepare, places = (
        choices.settings(PrepareSettings),
        {"preprocess": {"source": choices.settings(PreprocessSettings).folder}},
    )
    if prepare.dataset != "epochs":
        places["prepare"] = {"source": prepare.source or DEFAULT_SOURCE.resolve()}
    return choices.pinned(places)


def _local_threads() -> int:
    """Training repeats bit for bit only with as many threads."""
    import torch

    return torch.get_num_threads()


def _connect(address: str) -> Any:
    for name in ("distributed", "distributed.client"):  # their tracebacks would bury our one line
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        distributed.comm.get_address_host_port(address)  # a client with a malformed address hangs on exit
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise CaiaError(
            f"No Dask scheduler answers at '{address}'. Start one, and give its address as tcp://HOST:PORT."
        ) from None


@contextmanager
def cluster(address: str, workspace: Workspace, threads: int | None = None) -> Iterator[Cluster]:
    with _connect(address) as client:
        token = workspace.root / "locks" / f"{uuid.uuid4().hex}.token"
        token.parent.mkdir(parents=True, exist_ok=True)
        token.touch()
        try:
            workers = len(client.run(worker.require_workspace, workspace.root, token))
            log.info("%s has %s", address, f"{workers} workers" if workers else "no workers yet; waiting for some")
            yield Cluster(client, workspace, token, threads, workers)
        except ModuleNotFoundError as error:
            raise CaiaError(f"A Dask worker lacks the module {error.name}. Install caia on every worker.") from None
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise CaiaError("The Dask scheduler was lost. Run the command again; finished work is kept.") from None
        finally:
            token.unlink()


def build_features_on(address: str, plan: Plan) -> None:
    with cluster(address, plan.workspace) as builder:
        if failures := build_all([Task(plan, step) for step in plan.features], builder):
            raise CaiaError(next(iter(failures.values())))
