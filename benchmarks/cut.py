"""cut on a German reading with known times, on three real chapters, and on one very long file.

python -m benchmarks.cut [HOURS] [kerstin] [crimson] [long]
"""

import json
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import soundfile
import soxr

from benchmarks import cut_judges
from benchmarks.harness import COMMAND, DATA, SCRATCH, Run, run, table
from tests.cutting.readings import RATE, Said, Truth, judge, known_truth, record, rows_of

KERSTIN, CRIMSON = DATA / "long" / "kerstin", DATA / "long" / "crimson"


def cut(folder: Path, *arguments: object) -> tuple[Run, dict, list[dict]]:
    """With an empty cache, so that the time includes the phones of the whole book."""
    command = [*COMMAND, "cut", *arguments, "-o", folder / "clips", "--json"]
    done = run(command, TTS_CORPUS_CACHE=str(folder / "cache"))
    return done, json.loads(done.out), rows_of(folder / "clips")


def shares(rows: list[dict], truth: list[Truth]) -> list[str]:
    right, wrong = judge(rows, truth)
    written = sum(bool(own.text) for own in truth)
    return [f"{len(right) / written:.1%} of {written:,}", f"{len(wrong):,} of {len(rows):,}"]


def speed(done: Run, summary: dict) -> list[str]:
    return [f"{summary['seconds'] / done.seconds:.0f}x", f"{done.peak_mb:,.0f} MB"]


def kerstin(folder: Path) -> list[list[object]]:
    done, summary, rows = cut(folder, KERSTIN / "reading.opus", "--text", KERSTIN / "book.txt")
    return [["kerstin, 22 minutes of Opus", *shares(rows, known_truth(KERSTIN)), *speed(done, summary)]]


def long_reading(folder: Path, hours: float) -> list[list[object]]:
    """Kerstin's sentences in ever new orders, with her asides, false starts and unread sentences."""
    samples, rate = soundfile.read(KERSTIN / "reading.opus", dtype="float32")
    samples, book = soxr.resample(samples, rate, RATE), list[str]()
    spoken = [
        Said(samples[round(own.start * RATE) : round(own.end * RATE)], own.text)
        for own in known_truth(KERSTIN)
    ]
    sentences = [own for own in spoken if own.text]
    written = {" ".join(own.text.split()) for own in sentences}
    # Those of her unwritten stretches that come before a sentence may be false starts of it.
    asides = [own for own, after in pairwise(spoken) if not own.text and not after.text]

    def pieces() -> Iterator[Said]:
        random, seconds = np.random.default_rng(1), 0.0
        while seconds < 3600 * hours:
            for place in random.permutation(len(sentences)):
                sentence, chance = sentences[place], random.random()
                book.append(sentence.text)
                if chance < 0.02 or seconds >= 3600 * hours:
                    continue
                before = [asides[place % len(asides)]] if chance < 0.05 else []
                before += [sentence.unwritten(0.4)] if chance > 0.98 else []
                yield from (*before, sentence)
                seconds += sum(len(own.samples) / RATE + 0.575 for own in (*before, sentence))

    truth = record(folder / "long.flac", pieces(), pauses=(0.15, 1))
    paragraphs = (textwrap.fill(" ".join(book[start : start + 5])) for start in range(0, len(book), 5))
    (folder / "long.txt").write_text("\n\n".join(paragraphs), encoding="utf-8")
    done, summary, rows = cut(folder, folder / "long.flac")
    found = [
        [
            f"{hours:g} hours of FLAC, from {len(written)} sentences",
            *shares(rows, truth),
            *speed(done, summary),
        ]
    ]
    for name, low in (("first", 0), ("last", summary["seconds"] - 3600)) if hours > 2 else ():
        hour = [own for own in truth if low <= own.start < low + 3600]
        inside = [
            row for row in rows if hour[0].start < float(row["end"]) and float(row["start"]) < hour[-1].end
        ]
        found.append([f"its {name} hour", *shares(inside, hour), "", ""])
    return found


def crimson(folder: Path) -> None:
    done, summary, rows = cut(folder, CRIMSON, "--text", CRIMSON / "book.txt")
    ours, theirs = [], []
    for path in sorted(CRIMSON.glob("*.mp3")):
        chapter = cut_judges.Chapter(path)
        own = [row for row in rows if row["audio"].endswith(path.name)]
        ours += [chapter.judge(float(row["start"]), float(row["end"]), row["text"]) for row in own]
        # The peer stops if it is given the book, so it gets the sentences that we found.
        texts = [row["text"] for row in own]
        theirs += [
            chapter.judge(*span, text) for span, text in zip(chapter.peer_spans(texts), texts, strict=True)
        ]
    table(
        f"cut on three chapters, given the whole book: {', '.join(speed(done, summary))}",
        ["Tool", "Clips", "Edge in a sound", "Words disputed", "Either", "Recording kept"],
        [
            [
                name,
                len(found),
                sum(own.is_in_a_sound for own in found),
                sum(own.is_disputed for own in found),
                f"{np.mean([own.is_in_a_sound or own.is_disputed for own in found]):.1%}",
                f"{sum(own.seconds for own in found) / summary['seconds']:.0%}",
            ]
            for name, found in (("tts-corpus", ours), ("ctc-segmentation, given the sentences", theirs))
        ],
    )
    for own in ours:
        if own.is_in_a_sound or own.is_disputed:
            print(own, file=sys.stderr)


def main(arguments: list[str]) -> None:
    hours = next((float(word) for word in arguments if word[0].isdigit()), 10)
    wanted = {word for word in arguments if word.isalpha()} or {"kerstin", "crimson", "long"}
    SCRATCH.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch:
        folders = {name: Path(scratch, name) for name in ("warm", "kerstin", "crimson", "half", "long")}
        run([*COMMAND, "sample", folders["warm"], "--chapter"])
        cut(
            folders["warm"], folders["warm"]
        )  # Compiles the searches, as the first run after installing does.
        rows = kerstin(folders["kerstin"]) if "kerstin" in wanted else []
        if "long" in wanted:
            rows += long_reading(folders["half"], 0.5) + long_reading(folders["long"], hours)
        header = ["Recording", "Sentences in right clips", "Wrong clips", "Times real time", "Memory"]
        table("cut on German readings with known times", header, rows)
        if "crimson" in wanted:
            crimson(folders["crimson"])


if __name__ == "__main__":
    main(sys.argv[1:])
