"""Put on PYTHONPATH, to give a command and its workers the rules that Windows has for files.

A file that any of these processes has open or mapped cannot be removed, renamed or replaced, and nor can its
folder be renamed. A temporary file that deletes itself cannot be opened again. REFUSALS names a log.
"""

import errno
import os
import sys
import tempfile
import warnings

import psutil

_ROOT = int(os.environ.setdefault("WINDOWS_ROOT", str(os.getpid())))
_self_deleting, _named = set(), tempfile.NamedTemporaryFile


def held():
    root = psutil.Process(_ROOT)
    for process in [root, *root.children(recursive=True)]:
        try:
            yield from (file.path for file in process.open_files())
            with open(f"/proc/{process.pid}/maps", "rb") as maps:
                yield from (os.fsdecode(line.split(None, 5)[-1].strip()) for line in maps)
        except (psutil.Error, OSError):  # It has just ended.
            continue


def refuse(event, path):
    with open(os.environ["REFUSALS"], "a", encoding="utf-8") as log:
        print(event, path, file=log)
    raise PermissionError(errno.EACCES, "The file is being used by another process", path)


def watch(event, arguments):
    if event == "open" and arguments[0] in _self_deleting:
        refuse(event, arguments[0])
    if event in ("os.remove", "os.rename"):
        half = len(arguments) // 2
        for name, folder in zip(arguments[:half], arguments[half:], strict=True):
            start = os.readlink(f"/proc/self/fd/{folder}") if folder >= 0 else os.getcwd()
            path = os.path.join(start, os.fsdecode(name))
            if path.startswith(os.environ["WATCH"]) and os.path.lexists(path):
                for own in held():
                    if own == path or own.startswith(f"{path}/"):
                        refuse(event, own)


def named_temporary_file(*arguments, delete=True, **options):
    file = _named(*arguments, delete=delete, **options)
    if delete:
        _self_deleting.add(file.name)
    return file


tempfile.NamedTemporaryFile = named_temporary_file
warnings.filterwarnings("error", category=EncodingWarning, module="tts_corpus")
sys.addaudithook(watch)
