"""Compiled code, kept in the user's cache.

Left to itself, numba's ``cache=True`` writes beside the package, fails where no folder is writable, and runs
whatever it finds in a damaged file. So it gets a temporary folder, and its files are kept in a ``Memo``,
which is private, bounded and checked.

Compiling takes seconds, so the first run shares it: a second process works through the kernels that are
expected, and whoever needs one that another process is compiling waits for it.
"""

import inspect
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import llvmlite
import numba
import numpy as np

from tts_corpus.runtime.cache import Memo
from tts_corpus.runtime.cache_folder import private_folder, temporary_folder
from tts_corpus.runtime.hashing import digest_file, digest_values
from tts_corpus.runtime.workers import serve_parent

Result = TypeVar("Result")

_WAIT_SECONDS = 60  # For another process's compiler, which may have been suspended.

_choosing_folder = threading.Lock()


@dataclass(frozen=True)
class _Kernel:
    function: Callable[..., Any]
    signature: tuple[Any, ...]
    options: dict[str, Any]

    @cached_property
    def _key(self) -> str:
        source = Path(inspect.getfile(self.function))
        # numba watches only the function's file, but its neighbours' steps and constants are compiled in too.
        neighbours = list(map(digest_file, sorted(source.parent.glob("*.py"))))
        settings = {name: sorted(one) if isinstance(one, set) else one for name, one in self.options.items()}
        return digest_values(
            str(source), self.function.__qualname__, neighbours, settings, str(self.signature)
        )

    def kept_files(self) -> dict[str, bytes]:
        stored = _memo().get([self._key]).get(self._key)
        # This user wrote it, in a folder that nobody else can enter, and its checksum is right.
        return pickle.loads(stored) if stored else {}

    def load(self, kept: dict[str, bytes]) -> Any:
        """From the ``kept`` files if numba accepts them. Otherwise it compiles, and the new ones are kept."""
        with suppress(OSError), TemporaryDirectory(prefix="tts-corpus-code-") as name:
            folder = Path(name)
            for path, data in kept.items():
                (folder / path).parent.mkdir(exist_ok=True)
                (folder / path).write_bytes(data)
            kernel = _caching_in(folder, self.function, self.options)
            kernel.compile(self.signature)
            kernel.disable_compile()
            files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("*/*")}
            if files != kept:
                _memo().put({self._key: pickle.dumps(files)})
            return kernel
        # There is no room even for temporary files.
        return numba.njit([self.signature], **self.options)(self.function)


_expected: list[_Kernel] = []


def expect(function: Callable[..., Any], signature: tuple[Any, ...], **options: Any) -> None:
    """Note a call of ``compile_cached`` that is likely to come, so that a spare core can compile ahead."""
    _expected.append(_Kernel(function, signature, options))


def compile_cached(function: Callable[..., Any], signature: tuple[Any, ...], **options: Any) -> Any:
    """``numba.njit(**options)(function)``, compiled for arguments of the numba types in ``signature``.

    The code goes to NUMBA_CACHE_DIR if that is set, as numba's users expect.
    """
    kernel = _Kernel(function, signature, options)
    if kept := kernel.kept_files():
        return kernel.load(kept)
    import loky

    others = [other for other in _expected if other.function is not function and not other.kept_files()]
    if others and loky.cpu_count() > 1:
        modules = dict.fromkeys(other.function.__module__ for other in others)
        threading.Thread(target=_compile_elsewhere, args=modules, daemon=True).start()
    with ExitStack() as held:
        with suppress(OSError):  # Without the lock, it is at worst compiled twice.
            held.enter_context(_lock(function.__name__, _WAIT_SECONDS))
        return kernel.load(kernel.kept_files())


def _compile_elsewhere(*modules: str) -> None:
    """numba compiles one function at a time in a process. Of all that share a cache, one starts a second."""
    start = f"from {__name__} import _compile_expected; _compile_expected({os.getpid()}, {modules!r})"
    command = [sys.executable, "-c", f"import sys; sys.path[:] = sys.argv[1:]; {start}", *map(str, sys.path)]
    with suppress(OSError), _lock("ahead"):
        subprocess.run(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, check=False)


def _compile_expected(parent: int, modules: tuple[str, ...]) -> None:
    serve_parent(parent)
    for module in modules:
        import_module(module)
    for kernel in _expected:
        with suppress(OSError), _lock(kernel.function.__name__):
            if not kernel.kept_files():
                kernel.load({})


def _memo() -> Memo:
    releases = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    return Memo("kernels", releases, place=os.environ.get("NUMBA_CACHE_DIR"))


def _lock(name: str, seconds: float = 0) -> AbstractContextManager[object]:
    """Entering it raises OSError if another process holds it for so long, or the cache cannot be written."""
    from filelock import FileLock

    return FileLock(private_folder(_memo().folder(), "locks") / f"{name}.lock", seconds, mode=0o600)


def _caching_in(folder: Path, function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Raises OSError if ``folder`` cannot be written."""
    with _choosing_folder:
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError as error:
            raise OSError(f"numba cannot write to {folder}") from error
        finally:
            numba.config.CACHE_DIR = usual


def call_librosa(call: Callable[[Any], Result]) -> Result:
    """``call(librosa)``, even if the files of its ``cache=True`` are damaged or cannot be written."""
    try:
        return call(import_module("librosa"))
    except Exception as error:
        if not any(
            "numba/core/caching" in Path(frame.filename).as_posix()
            for frame in traceback.extract_tb(error.__traceback__)
        ):
            raise
    numba.config.CACHE_DIR = str(temporary_folder())
    for name in [name for name in sys.modules if name.partition(".")[0] == "librosa"]:
        del sys.modules[name]  # Each function has chosen its folder on import.
    return call(import_module("librosa"))
