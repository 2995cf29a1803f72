"""Every command and public call, on a small and a large corpus.

python -m benchmarks.calls [first] [commands] [python] [CLIPS...]

Each is timed once on each size, in the order in which a user would run them, from a cache that holds only the
compiled kernels. The yardstick is the mel build of ``datasets`` with librosa on the same clips. A slow call
that a command only passes on to, such as ``audit``, is timed as the command. ``review`` and the codecs have
their own benchmarks.
"""

import math
import os
import shutil
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from http.server import ThreadingHTTPServer
from pathlib import Path

import tts_corpus as tc
from benchmarks.build import peer
from benchmarks.corpora import grown
from benchmarks.harness import COMMAND, SCRATCH, run, table
from benchmarks.whole_job import chapters
from tests import hub_stand_in

FOLDER = SCRATCH / "calls"
CORPUS, OUT, GRIDS = FOLDER / "corpus", FOLDER / "out", FOLDER / "textgrids"
TEXT = "Printing differs from most of the arts."
# One of each kind of output. The export benchmark has ten more.
FORMATS = ("piper", "qwen3", "pocket", "hf", "torch", "npy", "tfrecord --schema las")
Times = Iterator[tuple[str, float]]


def seconds_of(*words: object, **environment: str) -> float:
    return run([*COMMAND, *words], **environment).seconds


def commands(source: Path) -> Times:
    os.environ["HF_TOKEN"], SERVER.hub = hub_stand_in.TOKEN, hub_stand_in.Hub()
    recordings = chapters(math.ceil(len(os.listdir(source / "wavs")) * 0.66 / 60))
    lines = {
        "--help": [],
        "recipes": [],
        "sample": [OUT],
        "cut A TENTH OF THE HOURS": [recordings, "--text", recordings / "book.txt", "-o", FOLDER / "cut"],
        "stats TRANSCRIPT": [source],
        "vocab TRANSCRIPT": [source],
        "build": [source, "-o", CORPUS],
        "rebuild UNCHANGED": [CORPUS],
        "align": [source, "-o", GRIDS],
        "audit": [CORPUS],
        "show": [CORPUS, "clip000001", "-o", OUT / "clip.png"],
        "stats": [CORPUS],
        "stats PLOTTED": [CORPUS, "--plot", OUT / "lengths.png"],
        "vocab": [CORPUS, "--counts"],
        "encode": [CORPUS, TEXT],
        "verify": [CORPUS],
        "push": [CORPUS, "org/voice", "--version", "v1.0.0"],
        "push UNCHANGED": [CORPUS, "org/voice", "--version", "v1.0.1"],
        "versions": ["org/voice"],
        "diff": [CORPUS, "org/voice@v1.0.0"],
        "verify ON THE HUB": ["org/voice"],
        "cache": [],
    }
    for name, arguments in lines.items():
        word, _, note = name.partition(" ")
        yield f"`{word}` {note.lower()}".strip(), seconds_of(word, *arguments)
    for name in FORMATS:
        shutil.rmtree(OUT)
        flags = ["--keep-errors", "--format", *name.split()]
        yield f"`export --format {name}`", seconds_of("export", CORPUS, "-o", OUT, *flags)


class Peak(tc.Extractor):
    name, sample_rate, columns = "peak", 22050, {"peak": "float32"}

    def extract(self, samples):
        return {"peak": abs(samples).max()}


def python(source: Path) -> Times:
    """In this process, so without imports. Whatever gives rows or batches is read to its end."""
    import datasets
    import soundfile
    import tensorflow  # noqa: F401
    import torch

    datasets.disable_progress_bars()
    times: list[tuple[str, float]] = []

    def timed(name: str, call: Callable[[], object], *, read: bool = False):
        start = time.perf_counter()
        result = call()
        deque(result if read else (), 0)
        times.append((name, time.perf_counter() - start))
        return result

    texts = [one.text for one in timed("`read_transcript`", lambda: tc.read_transcript(source)).utterances]
    timed("`build`", lambda: tc.build(source, CORPUS))
    timed("`rebuild` with an `Extractor`", lambda: tc.rebuild(CORPUS, extractors=[Peak()]))
    timed("`stats`", lambda: tc.stats(CORPUS))
    corpus = timed("`Corpus`", lambda: tc.Corpus(CORPUS))
    timed("`Corpus.encode`, each text", lambda: map(corpus.encode, texts), read=True)
    vocab = timed("`Vocab.from_texts`", lambda: tc.Vocab.from_texts(texts))
    timed("`Vocab.encode` and `decode`, each text", lambda: [vocab.decode(vocab.encode(t)) for t in texts])
    sounds = [soundfile.read(path, dtype="float32")[0] for path in sorted((source / "wavs").iterdir())]
    recipe, module = corpus.recipes["hifigan"], tc.mel_module("hifigan")
    for method in (recipe.mel, recipe.linear, recipe.energy):
        timed(f"`Recipe.{method.__name__}`, each clip", lambda call=method: map(call, sounds), read=True)
    timed("`mel_module`, each clip", lambda: map(module, map(torch.from_numpy, sounds)), read=True)

    rows = timed("`Corpus.load`", corpus.load)
    mels = timed("`Corpus.load(recipe=)`", lambda: corpus.load(recipe=recipe))
    timed("`Corpus.load(columns=)`", lambda: corpus.load(columns=["text"]))
    timed("`load_dataset`", lambda: datasets.load_dataset(str(CORPUS)))
    timed("`load_dataset` of a recipe", lambda: datasets.load_dataset(str(CORPUS), "hifigan"))
    for streaming, how in ((False, "mapped"), (True, "streamed")):
        for name, options in {"audio": {}, "samples": {"decode": True}, "mels": {"recipe": recipe}}.items():
            loaded = corpus.load(streaming=streaming, **options)
            loaded = loaded.with_format("numpy") if name == "mels" else loaded
            timed(f"Each row of {name}, {how}", loaded.__iter__, read=True)
    builder = timed("`TtsCorpusBuilder`", lambda: tc.TtsCorpusBuilder(data_dir=source))
    timed("Its `download_and_prepare`", builder.download_and_prepare)
    timed("Its rows, streamed", lambda: builder.as_streaming_dataset(split="train"), read=True)

    rows = timed("`add_token_ids`", lambda: tc.add_token_ids(rows, vocab))
    rows = timed("`add_mels`", lambda: tc.add_mels(rows, recipe))
    stream = corpus.load(streaming=True)
    timed("`add_mels`, streamed", lambda: tc.add_mels(stream, recipe).with_format("numpy"), read=True)
    counts = zip(rows["num_frames"], rows["num_tokens"], strict=True)
    rows = rows.add_column("durations", [[frames] + [0] * (tokens - 1) for frames, tokens in counts])
    rows = timed("`add_durations` from a column", lambda: tc.add_durations(rows, recipe))
    timed("`add_duration_matrices`", lambda: tc.add_duration_matrices(rows))

    collator, stream = tc.Collator(recipe), corpus.load(recipe=recipe, streaming=True)
    timed("`BucketSampler`", lambda: tc.BucketSampler(mels["num_frames"], max_frames=16_000), read=True)
    timed("`order_by_bucket`", lambda: tc.order_by_bucket(mels, batch_size=16))
    timed("`Collator`", lambda: torch.utils.data.DataLoader(mels, 16, collate_fn=collator), read=True)
    for adapter in (tc.to_torch, tc.to_tf_dataset):
        for data, how in ((mels, ""), (stream, ", streamed")):
            name = f"`{adapter.__name__}`{how}"
            timed(name, lambda call=adapter, data=data: call(data, collator, batch_size=16), read=True)
    timed(
        "`export_corpus` to TFRecords",
        lambda: tc.export_corpus(CORPUS, OUT, format="tfrecord", schema="las", keep_errors=True),
    )
    timed(
        "`read_tfrecords`", lambda: tc.read_tfrecords(OUT / "train-*", schema="las", batch_size=16), read=True
    )
    timed("`verify`", lambda: tc.verify(CORPUS))
    timed("`diff`", lambda: tc.diff(CORPUS, CORPUS))
    return iter(times)


def first() -> None:
    """The README's commands. The second run has only the compiled kernels of the first."""
    jobs = {"build --for piper": ["--chapter"], "build --recipe hifigan --validation 2": []}
    rows = []
    for name, flags in jobs.items():
        shutil.rmtree(FOLDER, ignore_errors=True)
        seconds_of("sample", FOLDER / "sample", *flags)
        runs = [
            run(
                [*COMMAND, *name.split(), FOLDER / "sample", "-o", CORPUS / turn],
                TTS_CORPUS_CACHE=str(FOLDER / turn),
                NUMBA_CACHE_DIR=str(FOLDER / "kernels"),
            )
            for turn in ("first", "second")
        ]
        rows.append(
            [f"`{name}`", *(f"{time:.1f} s" for one in runs for time in (one.seconds, one.cpu_seconds))]
        )
    table("The first run after installing", ["On the sample", "First", "CPU", "Second", "CPU"], rows)


@cache
def yardstick(clips: int) -> float:
    return peer("datasets", grown(clips)).seconds


def compare(part: Callable[[Path], Times], title: str, sizes: list[int]) -> None:
    rows: dict[str, list[str]] = {}
    for clips in sizes:
        shutil.rmtree(FOLDER, ignore_errors=True)
        for name, seconds in [("`datasets` + librosa, mels only", yardstick(clips)), *part(grown(clips))]:
            rows.setdefault(name, []).extend([f"{seconds:.2f} s", f"{seconds / yardstick(clips):.2f}×"])
    header = [cell for clips in sizes for cell in (f"{clips:,} clips", "Of the mel build")]
    table(title, ["", *header], [[name, *cells] for name, cells in rows.items()])


if __name__ == "__main__":
    hub_stand_in._etag = cache(hub_stand_in._etag)  # It would hash a file anew at each request.
    SERVER = ThreadingHTTPServer(("127.0.0.1", 0), hub_stand_in._Handler)
    threading.Thread(target=SERVER.serve_forever, daemon=True).start()
    os.environ |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{SERVER.server_port}",
        "HF_HOME": str(FOLDER / "huggingface"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_XET": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "TTS_CORPUS_CACHE": str(FOLDER / "cache"),
    }
    parts = {commands: "Commands, from start to exit", python: "Python calls"}
    words = [word for word in sys.argv[1:] if not word.isdigit()]
    if unknown := set(words) - {part.__name__ for part in (first, *parts)}:
        raise SystemExit(f"There is no part {unknown.pop()}. {__doc__}")
    if "first" in words or not words:
        first()
    if chosen := [part for part in parts if part.__name__ in words or not words]:
        shutil.rmtree(FOLDER, ignore_errors=True)
        peer("datasets", grown(16))  # These compile kernels, which happens once after installing.
        seconds_of("build", grown(16), "-o", FOLDER / "warm", "--align")
        seconds_of("cut", chapters(1), "--text", chapters(1) / "book.txt", "-o", FOLDER / "warm-cut")
    for part in chosen:
        compare(part, parts[part], [int(word) for word in sys.argv[1:] if word.isdigit()] or [32, 2000])
    shutil.rmtree(FOLDER)
