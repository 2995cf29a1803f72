"""Put on PYTHONPATH by the fault tests, to stop or kill a real build and its workers at an exact moment.

KILL_AT=n    SIGKILL just before the n-th change to the file system under WATCH; 0 only counts them, in COUNT
GATE=folder  on opening GATE_FILE for its shard, put the process id in folder/reached; wait for folder/go
"""

import os
import signal
import sys
import time
from pathlib import Path

WATCH = os.environ.get("WATCH", "")
changes = 0


def kill_at(event, arguments):
    global changes
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if (writes or event in ("os.rename", "os.remove", "os.rmdir")) and str(arguments[0]).startswith(WATCH):
        changes += 1
        if changes == int(os.environ["KILL_AT"]):
            os.kill(os.getpid(), signal.SIGKILL)
        Path(os.environ["COUNT"]).write_text(str(changes))


def gate(event, arguments):
    if event == "open" and str(arguments[0]).endswith(os.environ["GATE_FILE"]):
        folder = Path(os.environ["GATE"])
        if list(Path(WATCH).glob(".tts-corpus/*/*.receipt")) and not (folder / "reached").exists():
            (folder / "draft").write_text(str(os.getpid()))
            (folder / "draft").rename(folder / "reached")
            while not (folder / "go").exists():
                time.sleep(0.02)


if "KILL_AT" in os.environ:
    sys.addaudithook(kill_at)
if "GATE" in os.environ:
    sys.addaudithook(gate)
