"""A corpus as TFRecords, in the schemas of four trainers."""

import logging
import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tts_corpus.audio.recipe import Recipe
from tts_corpus.errors import CorpusError
from tts_corpus.export.example import (
    bytes_feature,
    encode,
    feature_list,
    float_feature,
    frame_list,
    integer_feature,
)
from tts_corpus.export.folder import CHAR_VOCAB, VOCAB
from tts_corpus.export.framing import write_records
from tts_corpus.export.job import CUT, Job, pcm16
from tts_corpus.export.names import name_list
from tts_corpus.export.schemas import T2T_END, T2T_FIRST_BYTE, T2T_RATE
from tts_corpus.export.shards import write_shards
from tts_corpus.text.vocab import EOS, PAD, Vocab

_GO_EOS = (PAD, "<go>", EOS)
_VITS_JAX = Recipe.named("vits", window="hann_symmetric", eps=0)
_SPECTRUM_SETTINGS = ("sample_rate", "n_fft", "hop_length", "win_length", "padding", "window", "eps")


def write_tfrecords(job: Job) -> None:
    if job.tokens is None:
        raise CorpusError("Every TFRecord schema needs text, and this corpus holds audio alone.")
    {"vits": _vits, "sequence": _sequence, "las": _las, "t2t": _t2t}[str(job.options.schema)](job)


def _write(job: Job, records: Callable[[str], Iterator[bytes]]) -> None:
    write = partial(write_records, compression=str(job.options.compression))
    for split in job.splits:
        write_shards(job, split, ".tfrecord", records(split), len, write)


def _vits(job: Job) -> None:
    # Measured for all splits first, so that a length that is too short fails before any work is done.
    sizes = {split: _padded_sizes(job, split) if job.options.pad else (0, 0, 0) for split in job.splits}
    if other := [
        name for name in _SPECTRUM_SETTINGS if getattr(job.recipe, name) != getattr(_VITS_JAX, name)
    ]:
        logging.getLogger(__name__).warning(
            "spec follows the recipe %s, which differs from the preprocessing of vits-jax in %s. "
            "For that trainer's own numbers, export the vits recipe with --symmetric-window.",
            job.recipe.name,
            ", ".join(other),
        )

    def records(split: str) -> Iterator[bytes]:
        for row in job.rows(split, ["token_ids", "speaker_id", "num_frames"], audio=True):
            ids, wav = row["token_ids"], job.waveform(row)
            if job.options.blanks:
                ids = np.insert(ids, np.arange(len(ids) + 1), 0)
            arrays = {"text": ids, "wav": wav, "spec": job.linear(row, wav)}
            features = {"speaker": integer_feature(row.get("speaker_id", 0))}
            for (key, array), size in zip(arrays.items(), sizes[split], strict=True):
                stored = array.astype("<i4" if key == "text" else "<f4", copy=False).tobytes()
                features[key] = bytes_feature(stored.ljust(4 * size * int(np.prod(array.shape[1:])), b"\0"))
                features[f"{key}_length"] = integer_feature(len(array))
            yield encode(features)

    _write(job, records)


def _padded_sizes(job: Job, split: str) -> tuple[int, int, int]:
    """Tokens, samples and frames, known without decoding any audio."""
    tokens, samples, rate = {}, {}, job.recipe.sample_rate
    for row in job.index_rows(split, ["token_ids", "seconds", "sample_rate"]):
        tokens[row["id"]] = 2 * len(row["token_ids"]) + 1 if job.options.blanks else len(row["token_ids"])
        own_rate = row["sample_rate"]  # The resampler rounds the new length half up.
        samples[row["id"]] = (2 * round(row["seconds"] * own_rate) * rate + own_rate) // (2 * own_rate)
    if "gain" in job.features:
        samples = {row["id"]: row["end_sample"] - row["start_sample"] for row in job.recipe_rows(split, CUT)}
    num_tokens = _fitting(tokens, job.options.pad_tokens, split, "tokens", "--max-tokens")
    num_samples = _fitting(samples, job.options.pad_samples, split, "samples", "--max-seconds")
    return num_tokens, num_samples, job.recipe.num_frames(num_samples)


def _fitting(lengths: dict[str, int], given: int | None, split: str, unit: str, build_flag: str) -> int:
    longest = max(lengths, key=lengths.__getitem__)
    if given and lengths[longest] > given:
        over = sum(length > given for length in lengths.values())
        raise CorpusError(
            f"--pad-{unit} {given} is too short for {over} of the {len(lengths)} {split} clips; {longest} "
            f"has {lengths[longest]} {unit}. Raise it, or build with {build_flag} to leave long clips out."
        )
    return given or lengths[longest]


def _sequence(job: Job) -> None:
    kinds = {"cint": ("token_ids", job.corpus.vocab, VOCAB)}
    if job.tokens == "phones":
        kinds = {"pint": kinds["cint"]}
        if "char_ids" in job.features:
            kinds["cint"] = ("char_ids", job.corpus.char_vocab, CHAR_VOCAB)
    new_ids = {}
    for key, (_, vocab, file) in kinds.items() if job.options.go_eos else ():
        own = [symbol for symbol in dict.fromkeys(vocab.symbols) if symbol not in (*_GO_EOS, "<PADDING>")]
        places = {symbol: place for place, symbol in enumerate([*_GO_EOS, *own])}
        new_ids[key] = np.array([places.get(symbol, 0) for symbol in vocab.symbols])
        (job.folder / file).write_bytes(name_list(["<sp>" if name == " " else name for name in places]))

    def records(split: str) -> Iterator[bytes]:
        for row in job.rows(split, ["mel", "token_ids", "char_ids"]):
            context = {"segment": bytes_feature(row["id"].encode())}
            context["logmel_len"] = integer_feature(len(row["mel"]))
            lists = {"logmel": frame_list(row["mel"])}
            for key in ("cint", "pint"):
                ids: Any = row[kinds[key][0]] if key in kinds else []
                if job.options.go_eos:
                    ids = [1, *(new_ids[key][_spoken(ids, kinds[key][1])] if key in kinds else ()), 2]
                context[f"{key}_len"] = integer_feature(len(ids) - job.options.go_eos)
                lists[key] = feature_list(map(integer_feature, ids))
            yield encode(context, lists)

    _write(job, records)


def _spoken(ids: NDArray[np.int32], vocab: Vocab) -> NDArray[np.int32]:
    """Without our end token, for trainers that have their own."""
    return ids[:-1] if vocab.eos else ids


def _las(job: Job) -> None:
    vocab = job.corpus.vocab
    counts: Counter[str] = Counter()
    moments = np.zeros((2, job.recipe.n_mels))

    def records(split: str) -> Iterator[bytes]:
        for row in job.rows(split, ["mel", "token_ids"]):
            labels, mel = vocab.decode(_spoken(row["token_ids"], vocab)), row["mel"]
            counts.update(labels)
            if split == job.splits[0]:
                moments[:] += mel.mean(0, dtype=float), mel.std(0, dtype=float)
            steps = feature_list(bytes_feature(label.encode()) for label in labels)
            yield encode({}, {"inputs": frame_list(mel), "labels": steps})

    _write(job, records)
    (job.folder / VOCAB).write_bytes(name_list(sorted(counts, key=lambda label: (-counts[label], label))))
    averages = moments / job.corpus.manifest.splits[job.splits[0]].clips
    (job.folder / "norm.dmp").write_bytes(pickle.dumps(list(map(_PortableArray, averages)), protocol=2))


class _PortableArray:
    """Unpickles as a float32 array under any NumPy. A pickle of the array itself needs NumPy 2."""

    def __init__(self, values: NDArray[Any]) -> None:
        self._values = values

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self._values.tolist(), "float32")


def _t2t(job: Job) -> None:
    if "text" not in job.corpus.manifest.features["default"]:
        raise CorpusError("The t2t schema spells out the text, and this corpus has only phones.")

    def records(split: str) -> Iterator[bytes]:
        for row in job.rows(split, audio=True):
            samples, text = pcm16(job.waveform(row, T2T_RATE)) / 32767, (row["text"] or "").encode()
            yield encode(
                {
                    "waveforms": float_feature(samples),
                    "waveform_lens": integer_feature(len(samples)),
                    "targets": integer_feature(*(byte + T2T_FIRST_BYTE for byte in text), T2T_END),
                    "raw_transcript": bytes_feature(text),
                    "utt_id": bytes_feature(row["id"].encode()),
                    "spk_id": bytes_feature((row["speaker"] or "unknown").encode()),
                }
            )

    _write(job, records)
