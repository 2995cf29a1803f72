"""Map steps for any ``datasets.Dataset`` or ``IterableDataset``. They share their arithmetic with ``build``.

Each returns a new dataset, and raises CorpusError that names the row which it cannot process. A second call
with the same content and settings, in any process, reads the ``datasets`` cache and computes nothing.
"""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from datasets.utils.file_utils import xopen

from tts_corpus.alignment.labels import SUFFIXES, read_frame_counts
from tts_corpus.alignment.matrices import duration_matrix
from tts_corpus.audio.decode import Samples, audio_bytes, load, resample
from tts_corpus.audio.recipe import Recipe
from tts_corpus.dataset.columns import sequence
from tts_corpus.dataset.configs import REVISION, TOKEN_FEATURES
from tts_corpus.dataset.features import recipe_key, sound_features, sound_row, timed_features, timed_row
from tts_corpus.dataset.mapping import Row, Step, apply, column_names
from tts_corpus.dataset.sidecars import Sidecars
from tts_corpus.dataset.timings import TimingRules
from tts_corpus.errors import ClipError, CorpusError
from tts_corpus.hashing import digest_bytes, digest_file
from tts_corpus.text.vocab import Vocab

_AUDIO_BATCH_ROWS = 8  # Eight clips at the length limit stay under Arrow's 2 GiB.


def add_token_ids(dataset: Any, vocab: Vocab, *, column: str | None = None) -> Any:
    """Add ``token_ids`` and ``num_tokens``, from ``text`` or ``phones`` as the vocabulary says.

    >>> from datasets import Dataset
    >>> add_token_ids(Dataset.from_dict({"text": ["ba"]}), Vocab.from_texts(["ab"]))[0]["token_ids"]
    [3, 2, 1]
    """
    source = column or ("phones" if vocab.tokens == "phones" else "text")
    timed = {"durations", "num_frames"} <= set(column_names(dataset))

    def compute(row: Row) -> Row:
        if row[source] is None:
            raise ClipError("empty_text", f"its {source} is null")
        made = _token_row(vocab.encode(row[source], speaker=row.get("speaker")))
        if timed:
            lacking = made["num_tokens"] - len(row["durations"])
            if lacking not in (0, int(bool(vocab.eos))):
                raise ClipError(
                    "duration_count", f"{len(row['durations'])} durations for {made['num_tokens']} tokens"
                )
            made["durations"] = np.array(row["durations"] + [0] * lacking, np.int32)
        return made

    inputs = [source, *["speaker"] * vocab.speaker_phones, *["durations"] * timed]
    features = TOKEN_FEATURES | ({"durations": sequence("int32")} if timed else {})
    return apply(Step("add_token_ids", inputs, features, (REVISION, asdict(vocab)), compute), dataset)


def add_mels(
    dataset: Any, recipe: Recipe | str, *, column: str = "audio", num_proc: int | None = None
) -> Any:
    """Add ``mel`` [frames, n_mels] and ``num_frames``, and pitch and energy where the recipe stores them.

    ``column`` is an ``Audio`` feature, decoded or not, or a column of paths. The cache holds no audio.
    """
    chosen = _recipe(recipe)
    if {"mel", "durations"} <= set(column_names(dataset)):
        raise CorpusError(
            "The dataset's durations count the frames of the mel that it has. Remove both first."
        )
    step = Step(
        "add_mels",
        [column],
        sound_features(chosen),
        recipe_key(chosen),
        lambda row: sound_row(_samples(row[column], chosen), chosen),
        lambda row: _audio_digest(row[column]),
        _AUDIO_BATCH_ROWS,
    )
    return apply(step, dataset, num_proc)


def add_durations(
    dataset: Any,
    recipe: Recipe | str,
    *,
    alignments: str | os.PathLike[str] | None = None,
    vocab: Vocab | None = None,
    duration_hop: float | None = None,
) -> Any:
    """Set ``durations``, frames for each token, to sum to the ``num_frames`` that ``add_mels`` gave.

    Times come from the file in ``alignments`` named after each ``id``, or else from a ``durations`` column,
    counted in steps of ``duration_hop`` seconds or in frames of the recipe. Label files can add pauses to the
    tokens, so ``phones`` is rewritten; with ``vocab``, ``token_ids`` is too.
    """
    chosen, present = _recipe(recipe), column_names(dataset)
    if "num_frames" not in present:
        raise CorpusError("add_durations needs num_frames. Call add_mels first.")
    files = Sidecars(Path(alignments), SUFFIXES, "alignment") if alignments else None
    letters = vocab is not None and vocab.tokens == "letters"
    labelled = files is not None and files.suffixes_found != {".npy"}
    rules = TimingRules(chosen, duration_hop)

    def compute(row: Row) -> Row:
        ids, symbols = row.get("token_ids"), row.get("phones")
        if vocab and letters:
            symbols = vocab._split_all([row["text"]])[0]
        given: Any = files.find(row["id"]) if files else row["durations"]
        if not labelled:
            given = read_frame_counts(given) if files else given
            count = len(given or ()) if ids is None else len(ids)
            has_end = ids is not None and ids[-1:] == [1] and len(given or ()) == count - 1
            symbols = symbols if vocab else ["?"] * (count - has_end)
        seconds = row.get("seconds") or row["num_frames"] * chosen.hop_length / chosen.sample_rate
        timing = rules.timing(given, symbols, seconds)
        made: Row = {"phones": timing.tokens}
        if vocab:
            made |= _token_row(vocab._ids(vocab._for_speaker(timing.tokens, row.get("speaker"))))
        elif ids is not None and (
            len(timing.tokens) != len(symbols or ()) or len(ids) - len(timing.tokens) not in (0, 1)
        ):
            raise ClipError("duration_count", "the alignment's tokens differ from token_ids; pass vocab=")
        tokens = made.get("num_tokens") or len(ids or timing.tokens)
        return made | timed_row(timing, tokens, row, chosen)

    optional = ("token_ids", "phones", "text", "speaker", "seconds", "start_sample", "pitch", "energy")
    inputs = ["id" if files else "durations", "num_frames", *(name for name in optional if name in present)]
    features = timed_features(
        {name: kind for name, kind in sound_features(chosen).items() if name in present}
    )
    features |= {"phones": sequence("string")} if labelled and not letters else {}
    features |= TOKEN_FEATURES if vocab else {}
    step = Step(
        "add_durations",
        inputs,
        features,
        (REVISION, chosen._key(), duration_hop, vocab and asdict(vocab)),
        compute,
        lambda row: (row, files and digest_file(files.find(row["id"]))),
    )
    return apply(step, dataset)


def add_duration_matrices(dataset: Any) -> Any:
    """Add ``duration_matrix``, one-hot uint8 [frames, tokens] stored flat, and ``duration_matrix_shape``.

    The ``Collator`` makes the same matrix for each batch, without storing it.
    """

    def compute(row: Row) -> Row:
        matrix = duration_matrix(np.array(row["durations"], np.int64))
        return {
            "duration_matrix": matrix.astype(np.uint8).reshape(-1),
            "duration_matrix_shape": np.array(matrix.shape, np.int32),
        }

    features = {"duration_matrix": sequence("uint8"), "duration_matrix_shape": sequence("int32")}
    step = Step("add_duration_matrices", ["durations"], features, REVISION, compute, batch_rows=4)
    return apply(step, dataset)


def _recipe(recipe: Recipe | str) -> Recipe:
    return Recipe.named(recipe) if isinstance(recipe, str) else recipe


def _token_row(ids: list[int]) -> Row:
    return {"token_ids": np.array(ids, np.int32), "num_tokens": len(ids)}


def _bytes(cell: Any) -> bytes:
    if cell is None:
        raise ClipError("missing_audio", "its audio is null")
    path = cell if isinstance(cell, str) else cell.get("bytes") is None and cell["path"]
    if path and "://" in path:  # A streamed dataset names files on the Hub or inside archives.
        with xopen(path, "rb") as file:
            return bytes(file.read())
    return audio_bytes(cell)


def _samples(cell: Any, recipe: Recipe) -> Samples:
    if isinstance(cell, dict) and "array" in cell:
        return resample(np.array(cell["array"], np.float32), cell["sampling_rate"], recipe.sample_rate)
    return load(_bytes(cell), recipe.sample_rate)


def _audio_digest(cell: Any) -> object:
    if isinstance(cell, dict) and "array" in cell:
        return digest_bytes(np.array(cell["array"], np.float32).tobytes()), cell["sampling_rate"]
    return digest_bytes(_bytes(cell))
