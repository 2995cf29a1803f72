"""The audit: recall and false alarms on planted faults, and the speed and memory of the signal checks."""

import io
import json
import shutil
import sys
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import soundfile
import soxr
from scipy.signal import resample_poly

import tts_corpus as tc
from benchmarks.corpora import grown
from benchmarks.harness import COMMAND, DATA, ONE_THREAD, SCRATCH, run, table
from benchmarks.synthetic import festival_corpus
from tts_corpus.transcripts.source import read_source

WORK = SCRATCH / "audit"


@dataclass(frozen=True)
class Take:
    id: str
    text: str
    speaker: str
    samples: np.ndarray
    rate: int


def read_takes(folder):
    return [
        Take(r.utterance.id, r.utterance.text, r.utterance.speaker or "", *soundfile.read(r.path))
        for r in read_source({"train": folder}).recordings
    ]


# Each fault takes a clip, another clip of the corpus and a random generator.


def swapped(take, other, random):
    return replace(take, text=other.text)


def cut_text(take, other, random):
    words = take.text.split()
    return replace(take, text=" ".join(words[: max(1, int(len(words) * random.uniform(0.5, 0.8)))]))


def cut_audio(take, other, random):
    return replace(take, samples=take.samples[: int(len(take.samples) * random.uniform(0.5, 0.75))])


def extra_words(take, other, random):
    words = take.text.split()
    place = random.integers(len(words) + 1)
    return replace(take, text=" ".join(words[:place] + other.text.split()[:4] + words[place:]))


def wrong_word(take, other, random):
    words = take.text.split()
    place = random.integers(len(words))
    words[place] = random.choice([word for word in other.text.split() if word != words[place]])
    return replace(take, text=" ".join(words))


def silent(take, other, random):
    level = random.choice([0, 10 ** (-70 / 20), 10 ** (-50 / 20)])
    return replace(take, samples=random.normal(0, level, len(take.samples)))


def clipped(take, other, random):
    driven = take.samples / np.abs(take.samples).max() * 10 ** (random.uniform(12, 20) / 20)
    return replace(take, samples=driven.clip(-1, 1) * random.choice([1, 0.4]))


def upsampled(take, other, random):
    # Festival's kal and ked are 16 kHz voices to begin with.
    low = random.choice([8000, 11025] if take.speaker in ("kal", "ked") else [8000, 11025, 16000])
    narrow = soxr.resample(take.samples, take.rate, low)
    ways = (
        soxr.resample(narrow, low, take.rate),
        resample_poly(narrow, take.rate, low),
        np.interp(np.arange(len(take.samples)) / take.rate, np.arange(len(narrow)) / low, narrow),
    )
    return replace(take, samples=ways[random.integers(3)])


def copied(take, other, random):
    return replace(other, id=take.id)


def reencoded(take, other, random):
    file = io.BytesIO()
    soundfile.write(
        file, np.pad(other.samples * 0.8, random.integers(4000, size=2)), other.rate, format="MP3"
    )
    return replace(other, id=take.id, samples=soundfile.read(io.BytesIO(file.getvalue()))[0])


def noisy(take, other, random):
    level = take.samples.std() * 10 ** (-random.uniform(5, 20) / 20)
    return replace(take, samples=take.samples + random.normal(0, level, len(take.samples)))


def quiet(take, other, random):
    return replace(take, samples=take.samples * 10 ** (-random.uniform(10, 20) / 20))


def paused(take, place, random):
    room = random.normal(0, 10 ** (-65 / 20), int(take.rate * random.uniform(1.5, 3)))
    return replace(take, samples=np.insert(take.samples, place, room))


def edge_pause(take, other, random):
    return paused(take, random.choice([0, len(take.samples)]), random)


def inner_pause(take, other, random):
    return paused(take, int(len(take.samples) * random.uniform(0.3, 0.6)), random)


TEXT = {"text_mismatch", "speaking_rate"}
FAULTS = {
    "Swapped transcript": (swapped, TEXT),
    "Transcript cut to 50-80% of its words": (cut_text, TEXT),
    "Audio cut to 50-75%": (cut_audio, TEXT),
    "Four extra words": (extra_words, TEXT),
    "One wrong word": (wrong_word, TEXT),
    "Silent, or room tone": (silent, {"silent"}),
    "Clipped by 12-20 dB": (clipped, {"clipped"}),
    "Upsampled, by three resamplers": (upsampled, {"upsampled"}),
    "Duplicate file": (copied, {"duplicate_audio"}),
    "Duplicate, padded and through MP3": (reencoded, {"duplicate_audio"}),
    "Noise at 5-20 dB SNR": (noisy, {"noisy"}),
    "Quieter by 10-20 dB": (quiet, {"loudness"}),
    "Pause of 1.5-3 s at an edge": (edge_pause, {"edge_pause"}),
    "Pause of 1.5-3 s inside": (inner_pause, {"inner_pause"}),
}


def plant(takes, kinds, random):
    """The corpus with each of ``kinds`` in one clip; the kind by id; and the ids that were copied."""
    order, takes = random.permutation(len(takes)), list(takes)
    planted, originals = {}, {}
    for kind, place, other in zip(kinds, order, order[::-1], strict=False):
        fault, checks = FAULTS[kind]
        takes[place] = fault(takes[place], takes[other], random)
        planted[takes[place].id] = kind
        if "duplicate_audio" in checks:
            originals[takes[place].id] = takes[other].id
    return takes, planted, originals


def build(takes):
    """Built with letters for tokens, which is the harder case for the aligner."""
    shutil.rmtree(WORK / "planted", ignore_errors=True)
    source = WORK / "planted" / "source"
    (source / "wavs").mkdir(parents=True)
    for take in takes:
        soundfile.write(source / "wavs" / f"{take.id}.wav", take.samples.clip(-1, 1), take.rate)
    lines = [f"{take.id}|{take.text}|{take.speaker or 'one'}\n" for take in takes]
    (source / "metadata.csv").write_text("".join(lines), "utf-8")
    tc.build(source, WORK / "planted" / "out", columns="id,text,speaker", jobs=1)
    return WORK / "planted" / "out"


def rounds(each, at_once, random):
    """``each`` faults of every kind, shared among corpora that have ``at_once`` of them."""
    kinds = [kind for _ in range(each) for kind in random.permutation(list(FAULTS)).tolist()]
    return [kinds[start : start + at_once] for start in range(0, len(kinds), at_once)]


def detection(title, takes, each, at_once, seed):
    from tts_corpus.corpus.reader import Reader
    from tts_corpus.report.audit.run import audit

    random = np.random.default_rng(seed)
    found, alarms, untouched, flagged = Counter(), Counter(), 0, 0
    for kinds in rounds(each, at_once, random):
        faulty, planted, originals = plant(takes, kinds, random)
        checks = {take.id: set() for take in takes}
        for finding in audit(Reader(build(faulty))).as_json()["findings"]:
            checks[finding["id"]].add(finding["check"])
        for copy, original in originals.items():  # Of two copies, the later one is listed.
            if "duplicate_audio" in checks[original]:
                checks[original].remove("duplicate_audio")
                checks[copy].add("duplicate_audio")
        found.update(kind for name, kind in planted.items() if checks[name] & FAULTS[kind][1])
        clean = [own for name, own in checks.items() if name not in planted]
        alarms.update(kind for own in clean for kind in FAULTS if own & FAULTS[kind][1])
        untouched, flagged = untouched + len(clean), flagged + sum(map(bool, clean))
    rows = [[kind, f"{found[kind]} of {each}", f"{found[kind] / each:.0%}", alarms[kind]] for kind in FAULTS]
    rows.append(["Any check", "", "", f"{flagged} ({flagged / untouched:.1%})"])
    header = ["Fault", "Found", "Recall", f"False alarms of its checks, in {untouched} untouched clips"]
    table(f"{title}, {at_once} faults at a time", header, rows)


DECODE = """
import sys
from tts_corpus.corpus.reader import Reader
from tts_corpus.report.audit.clips import ClipDecoder, read_clips
from tts_corpus.workers import local_workers
reader = Reader(sys.argv[1])
with local_workers(2) as workers:
    list(ClipDecoder(reader, workers).map(lambda clip, samples: len(samples), read_clips(reader), ""))
"""


def speed(num_clips=2000):
    out, cache = WORK / "grown", WORK / "cache"
    seconds = json.loads(run([*COMMAND, "build", grown(num_clips), "-o", out, "--json"]).out)["seconds"]
    shutil.rmtree(cache, ignore_errors=True)
    audit = [*COMMAND, "audit", out, "--jobs", 2, "--json"]
    commands = {
        "Decoding alone": [sys.executable, "-c", DECODE, out],
        "Signal checks": [*audit, "--no-text-check"],
        "Signal checks, cached": [*audit, "--no-text-check"],
        "Text check, with training": audit,
        "The report, with all checks cached": [*audit, "-o", WORK / "report.html"],
    }
    rows = []
    for name, command in commands.items():
        done = run(command, TTS_CORPUS_CACHE=str(cache), **ONE_THREAD)
        figures = (done.seconds, done.cpu_seconds, seconds / done.seconds, done.peak_mb)
        rows.append([name, *(f"{figure:,.{figure < 100:d}f}" for figure in figures)])
    header = ["Run", "Seconds", "CPU seconds", "Times real time", "Peak MB"]
    table(f"Auditing {num_clips:,} clips ({seconds / 3600:.1f} hours) on two cores", header, rows)
    print(f"\nThe report is {(WORK / 'report.html').stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["real", "synthesised", "speed"]
    if "real" in parts:
        detection("LJSpeech, 32 clips", read_takes(DATA / "ljspeech-32"), each=10, at_once=5, seed=2027)
    if "synthesised" in parts:
        detection("Festival, 150 clips", read_takes(festival_corpus()), each=10, at_once=28, seed=2027)
    if "speed" in parts:
        speed()
