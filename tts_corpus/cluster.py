"""Workers on a Dask cluster. Only jobs and their small results cross the network, never audio."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakSet

from tts_corpus._version import __version__
from tts_corpus.errors import CorpusError
from tts_corpus.extras import require
from tts_corpus.hashing import digest_file, digest_values
from tts_corpus.workers import Workers

_CONNECT_SECONDS, _FIRST_WORKER_SECONDS = 5, 20
_LEAST_WIDTH = 16  # Batch systems add workers late, and these should find jobs waiting.


@contextmanager
def cluster_workers(address: str, marker: Path, sources: Sequence[str]) -> Iterator[Workers]:
    """Raises CorpusError unless every worker runs this same code and sees ``sources`` and ``marker``.

    ``marker`` is a file to create in the output folder. The caller removes it.
    """
    distributed = require("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CorpusError(
            f"No Dask scheduler answers at {address}. Start one, or check the address (tcp://host:8786)."
        ) from error
    with _without_tracebacks(), client:
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        except TimeoutError as error:
            raise CorpusError(f"The scheduler at {address} has no workers. Start some.") from error
        marker.touch()
        expected = (release(), [str(marker), *sources])
        for worker, fault in client.run(check_worker, *expected, on_error="return").items():
            if isinstance(fault, BaseException):
                lacking = f"A worker cannot run tts-corpus {release()} ({fault!r}). Install it there."
                raise CorpusError(f"{worker}: {fault if isinstance(fault, CorpusError) else lacking}")
        executor = _Checking(client, expected)
        try:
            yield Workers(executor, max(_LEAST_WIDTH, sum(client.nthreads().values())))
        except (distributed.KilledWorker, distributed.comm.CommClosedError, CancelledError) as error:
            raise CorpusError(
                f"The cluster at {address} lost its scheduler, or a job killed several workers ({error!r}). "
                "Finished shards are kept: check the workers' memory and logs, then build again."
            ) from error


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Dask's client logs a page of them for a lost scheduler, which we then report in a line."""
    levels = {name: logging.getLogger(name).level for name in ("distributed.client", "tornado.application")}
    for name in levels:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)


@cache
def release() -> str:
    """The version and a digest of the code, since installs from git can differ under one version."""
    root = Path(__file__).parent
    code = digest_values([digest_file(path) for path in sorted(root.rglob("*.py"))])
    return f"{__version__} (code {code[:8]})"


def check_worker(wanted: str, paths: list[str]) -> None:
    if release() != wanted:
        raise CorpusError(
            f"A worker has tts-corpus version {release()}, and this machine {wanted}. "
            "Install the same one on both."
        )
    for path in paths:
        if not os.path.exists(path):
            raise CorpusError(
                f"A worker cannot see {os.path.dirname(path)}. The source and the output must be on storage "
                "that every worker mounts at the same path."
            )


class _Checking(Executor):
    """Checks the worker with each job too, for those that join after the start."""

    def __init__(self, client: Any, expected: tuple[str, list[str]]) -> None:
        self._client, self._executor, self._expected = client, client.get_executor(pure=False), expected
        self._futures = WeakSet[Future[Any]]()
        self._lock = threading.Lock()
        threading.Thread(target=self._cancel_when_cut_off, daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        with self._lock:
            if self._client.status != "running":
                raise CancelledError
            future: Future[Any] = self._executor.submit(
                _checked_call, self._expected, function, _Opaque(arguments)
            )
            self._futures.add(future)
        return future

    def _cancel_when_cut_off(self) -> None:
        """Dask leaves some futures waiting for ever when it loses its scheduler."""
        while self._client.status == "running":
            time.sleep(0.2)
        with self._lock:
            for future in list(self._futures):
                future.cancel()


class _Opaque:
    """Dask looks into tuples and lists for tasks of its own; it leaves other objects alone."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments


def _checked_call(expected: tuple[str, list[str]], function: Callable[..., Any], packed: _Opaque) -> Any:
    check_worker(*expected)
    return function(*packed.arguments)
