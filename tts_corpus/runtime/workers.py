"""Running pure jobs in this process, in a local pool or on a cluster."""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from typing import Any, TypeVar

from tts_corpus.runtime.errors import CorpusError
from tts_corpus.runtime.scratch import ScratchSpace, scratch_space, use_scratch_space

Job = TypeVar("Job")
Result = TypeVar("Result")

# The pool already fills the cores; maths libraries that start their own threads only slow it.
_ONE_MATHS_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# By default glibc hands a clip's arrays back to the system, and the next clip pays for each page again.
_REUSED_BYTES = 16 << 20
# Five minutes of a recording need more than a clip. Older releases of glibc take no threshold above 32 MiB.
_REUSED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}
if sys.platform == "linux":  # Arrow's own allocator would hand back the memory of each row group.
    _REUSED_MEMORY["ARROW_DEFAULT_MEMORY_POOL"] = "system"


def reuse_freed_memory() -> None:
    """For a process that is not of our pool. Once glibc has freed so large a block, it keeps smaller ones."""
    import_module("numpy").empty(_REUSED_BYTES, "u1")


def chunks(items: Sequence[Job], size: int = 256) -> Iterator[Sequence[Job]]:
    return (items[start : start + size] for start in range(0, len(items), size))


@dataclass(frozen=True)
class Workers:
    """An executor and its width. With no executor, jobs run in the calling process."""

    executor: Executor | None = None
    count: int = 1
    is_cluster: bool = False

    def unless(self, is_brief: bool) -> "Workers":
        """Brief work is done in this process before a pool is ready for it. A cluster gets all work."""
        return Workers() if is_brief and not self.is_cluster else self

    def map(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """Yield the results in order, taking only a few jobs a worker ahead, so that memory stays bounded."""
        if self.executor is None:
            return map(function, jobs)
        submit = self.executor.submit
        return self._results((submit(function, job) for job in jobs), 4 * self.count)

    def start(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """Like ``map``, for small jobs: all are submitted now, and run while the caller does other work."""
        if self.executor is None:
            return map(function, jobs)
        futures = [self.executor.submit(function, job) for job in jobs]
        return self._results(iter(futures), len(futures))

    def prepare(self, module: str) -> None:
        """Have the workers start and import ``module`` while the caller gets their first jobs ready."""
        if self.executor:
            self.start(_import, [module] * self.count)

    @staticmethod
    def _results(futures: Iterator[Future[Result]], ahead: int) -> Iterator[Result]:
        # Jobs that are left over are not cancelled: loky then fails as it shuts down.
        running: deque[Future[Result]] = deque()
        try:
            while True:
                running.extend(islice(futures, ahead - len(running)))
                if not running:
                    return
                yield running.popleft().result()
        except BrokenExecutor as error:
            raise CorpusError(
                "A worker process died, most often because the machine ran out of memory. "
                "Nothing is lost: run the same command again, with fewer --jobs if it happens twice."
            ) from error


_pools: ContextVar[dict[int, Any] | None] = ContextVar("pools", default=None)


@contextmanager
def one_pool() -> Iterator[None]:
    """Meanwhile ``local_workers`` gives every step the same processes, with what they have loaded."""
    pools: dict[int, Any] = {}
    earlier = _pools.set(pools)
    try:
        yield
    finally:
        _pools.reset(earlier)
        _stop(pools)


@contextmanager
def local_workers(jobs: int | None) -> Iterator[Workers]:
    """``jobs`` processes, or one for each usable core; 1 means this process.

    loky never imports the caller's main module, so scripts and notebooks need no ``__main__`` guard.
    """
    import loky

    count = jobs or loky.cpu_count()
    if count == 1:
        yield Workers()
        return
    # loky takes a worker that grows for a leak, and restarts it with a warning. Ours grow by importing.
    environment = _ONE_MATHS_THREAD | _REUSED_MEMORY | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e12"}
    shared = _pools.get()
    pools = {} if shared is None else shared
    if count not in pools:
        space = scratch_space()
        share = space and ScratchSpace(space.folder, space.room // count)
        pools[count] = loky.ProcessPoolExecutor(
            count, env=environment, initializer=_start_worker, initargs=(os.getpid(), share)
        )
    try:
        yield Workers(pools[count], count)
    except BaseException:
        _stop(pools)  # Now, since they may be writing files that the caller is about to remove.
        raise
    if shared is None:
        _stop(pools)


def _stop(pools: dict[int, Any]) -> None:
    """After a failure they may be busy, and after success their tidy exit is only a wait."""
    while pools:
        pools.popitem()[1].shutdown(kill_workers=True)


def _import(module: str) -> None:
    import_module(module)


def _start_worker(parent: int, space: ScratchSpace | None) -> None:
    serve_parent(parent)
    use_scratch_space(space)


def serve_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and stop when it is gone: an orphan would go on writing files."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if sys.platform == "win32":  # There, an orphan keeps the id of its parent.
            import _winapi

            with suppress(OSError):  # The parent is gone already.
                handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent)
                _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
        else:
            while os.getppid() == parent:
                time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
