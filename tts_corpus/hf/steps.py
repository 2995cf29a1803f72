"""Map steps for any ``datasets.Dataset`` or ``IterableDataset``. They share their arithmetic with ``build``.

A ``DatasetDict`` or ``IterableDatasetDict`` has all its splits mapped by the same rules.
Each returns a new dataset, and raises CorpusError that names the row which it cannot process. A second call
with the same content and settings, in any process, reads the ``datasets`` cache and computes nothing.
Columns that an earlier step made from those now replaced are removed.
"""

import os
from collections.abc import Callable, Container, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import datasets
import numpy as np

from tts_corpus.audio.pitch import RANGE_REVISION, check_tracker
from tts_corpus.audio.recipe import Recipe
from tts_corpus.audio.waveform import ADJUSTED_BY, Adjustment
from tts_corpus.building.shards.job import REVISION
from tts_corpus.clips.sidecars import Sidecars
from tts_corpus.clips.timings import TimingRules
from tts_corpus.corpus.arrow import Row
from tts_corpus.corpus.columns import TOKEN_COLUMNS, Column, named
from tts_corpus.corpus.provenance import noted
from tts_corpus.features.codec import CodecExtractor
from tts_corpus.features.codec_spec import CodecSpec
from tts_corpus.features.durations.labels import SUFFIXES, read_frame_counts
from tts_corpus.features.durations.record import AlignedInputs
from tts_corpus.features.durations.timing import duration_matrix
from tts_corpus.features.mel import MelExtractor, bounded_pitch, timed_columns, timed_row
from tts_corpus.hf import cells
from tts_corpus.hf.mapping import RowCheck, Step, apply, column_names, each_split
from tts_corpus.runtime.errors import ClipError, CorpusError, OptionError
from tts_corpus.runtime.hashing import digest_file
from tts_corpus.runtime.models import inference
from tts_corpus.text.language_finder import find_language
from tts_corpus.text.normalize import BY_LANGUAGE, normalizer_key
from tts_corpus.text.vocab import Vocab

_AUDIO_BATCH_ROWS = 8  # Eight clips at the length limit stay under Arrow's 2 GiB.
_SAMPLE_ROWS = 200
_FROM_SOUND = ("pitch", "energy", "start_sample", "end_sample", "gain")
_FROM_DURATIONS = ("token_pitch", "token_energy", "duration_matrix", "duration_matrix_shape")
_ROWS_A_THREAD = 16
_OF_THE_MEL = {"mel", "durations"}


def add_token_ids(dataset: Any, vocab: Vocab, *, column: str | None = None) -> Any:
    """Add ``token_ids`` and ``num_tokens``, from ``text`` or ``phones`` as the vocabulary says.

    A normaliser that follows the language takes the vocabulary's, or else the ``language`` column, or
    else the one that the texts show.

    >>> from datasets import Dataset
    >>> add_token_ids(Dataset.from_dict({"text": ["ba"]}), Vocab.from_texts(["ab"]))[0]["token_ids"]
    [3, 2, 1]
    """
    source = column or _source_column(vocab)
    if isinstance(dataset, dict):
        vocab = _with_language(vocab, dataset, source)
        return each_split(dataset, partial(add_token_ids, vocab=vocab, column=column))
    present, vocab = column_names(dataset), _with_language(vocab, dataset, source)
    timed = {"durations", "num_frames"} <= set(present)
    padded = [name for name in ("token_pitch", "token_energy") if timed and name in present]

    def compute(row: Row) -> Row:
        text = cells.text(row[source], source)
        made = _token_row(vocab.encode(text, speaker=row.get("speaker"), language=_language(row, vocab)))
        if timed:
            counts = cells.frame_counts(row["durations"])
            lacking = made["num_tokens"] - len(counts)
            if lacking not in (0, int(bool(vocab.eos))):
                raise ClipError(
                    "duration_count", f"it has {len(counts)} durations for {made['num_tokens']} tokens"
                )
            made["durations"] = np.array(counts + [0] * lacking, np.int32)
            made |= {name: np.array(row[name] + [0] * lacking, np.float32) for name in padded}
        return made

    inputs = [source, *["speaker"] * vocab.speaker_phones, *["durations"] * timed, *padded]
    inputs += _language_column(vocab, present)
    columns = TOKEN_COLUMNS + named(*["durations"] * timed, *padded)
    settings = (REVISION, _vocab_key(vocab))
    return apply(Step("add_token_ids", inputs, columns, settings, compute, outdates=_FROM_DURATIONS), dataset)


def add_mels(
    dataset: Any, recipe: Recipe | str, *, column: str = "audio", num_proc: int | None = None
) -> Any:
    """Add ``mel`` [frames, n_mels], ``num_frames``, ``seconds`` and whatever else the recipe stores.

    ``column`` is an ``Audio`` feature, decoded or not, or a column of paths. The cache holds no audio.
    Rows with ``level_gain_db`` or ``trim_span`` are levelled and trimmed, as in the build that gave them.

    >>> row = add_mels(tc.Corpus("out").load("train"), "hifigan")[0]
    >>> row["num_frames"], len(row["mel"][0])
    (243, 80)
    """
    if isinstance(dataset, dict):
        return each_split(dataset, partial(add_mels, recipe=recipe, column=column, num_proc=num_proc))
    chosen, present = _recipe(recipe), column_names(dataset)
    if {"num_frames", "durations"} <= set(present):
        raise CorpusError("The dataset's durations count the frames of an earlier mel. Remove them first.")

    if chosen.store_pitch:
        check_tracker(chosen.name, "a Recipe with store_pitch=False, as --no-pitch does")
    adjusted_by = [name for name in ADJUSTED_BY if name in present]
    mel = MelExtractor(chosen, adjusted=bool(adjusted_by))

    def compute(row: Row) -> Row:
        samples, seconds = cells.samples(row[column], chosen.sample_rate)
        made = mel.extract_adjusted(samples, Adjustment.of(row))
        return made | bounded_pitch(chosen, row, made) | {"seconds": seconds}

    step = Step(
        "add_mels",
        [column, *adjusted_by],
        [*mel.columns, *named("seconds")],
        (mel.key, RANGE_REVISION) if chosen.store_pitch else mel.key,
        compute,
        partial(_sound_key, column),
        batch_rows=_AUDIO_BATCH_ROWS,
        outdates=_FROM_SOUND + _FROM_DURATIONS if "num_frames" in present else (),
    )
    result = apply(step, dataset, num_proc)
    result.info.description = noted(result.info.description, chosen)
    return result


def add_durations(
    dataset: Any,
    recipe: Recipe | str,
    *,
    alignments: str | os.PathLike[str] | None = None,
    vocab: Vocab | None = None,
    duration_hop: float | None = None,
    num_proc: int | None = None,
) -> Any:
    """Set ``durations``, frames for each token, to sum to the ``num_frames`` that ``add_mels`` gave.

    Times come from the file in ``alignments`` named after each ``id``, or else from a ``durations`` column,
    counted in steps of ``duration_hop`` seconds or in frames of the recipe. Label files can add pauses to the
    tokens, so ``phones`` is rewritten; with ``vocab``, ``token_ids`` is too.

    A TextGrid of ``tts-corpus align`` is refused if the row's ``text`` or ``audio`` has changed since, and
    another aligner's if its words tier disagrees with that text.

    >>> from datasets import Dataset
    >>> rows = Dataset.from_dict({"num_frames": [100], "durations": [[10, 40]]})  # In steps of 20 ms.
    >>> add_durations(rows, "whisper", duration_hop=0.02)[0]["durations"]  # In frames of 10 ms.
    [20, 80]
    """
    if isinstance(dataset, dict):
        vocab = vocab and _with_language(vocab, dataset, _source_column(vocab))
        add = partial(add_durations, alignments=alignments, vocab=vocab, duration_hop=duration_hop)
        return each_split(dataset, partial(add, recipe=recipe, num_proc=num_proc))
    chosen, present = _recipe(recipe), column_names(dataset)
    if "num_frames" not in present:
        raise CorpusError("add_durations needs num_frames. Call add_mels first.")
    files = Sidecars(Path(alignments), SUFFIXES, "alignment") if alignments else None
    labelled = files is not None and files.suffixes_found != {".npy"}
    source = "phones" if vocab is None else _source_column(vocab)
    vocab = vocab and _with_language(vocab, dataset, source)
    rules = TimingRules(chosen, duration_hop, eos=bool(vocab and vocab.eos))
    aligned = AlignedInputs()
    compared: list[str] = [name for name in ("text", "audio") if name in present]
    if not (files and any(map(aligned.find, files.paths()))):
        compared = [name for name in ("text", "spoken_text", "raw_text") if labelled and name in present]

    def check(files: Sidecars, row: Row) -> None:
        path, text = files.find(str(row["id"])), row.get("text")
        digests = cells.stored_digests(row["audio"]) if "audio" in row else []
        aligned.check(
            path, text if isinstance(text, str) else None, digests, labels_are_tokens=source not in present
        )

    def compute(row: Row) -> Row:
        seconds, ids = _checked_seconds(row, chosen), row.get("token_ids")
        symbols = None
        if source in row:
            splitter = vocab or Vocab((), tokens="phones")
            symbols = splitter._split_all([cells.text(row[source], source)], _language(row, splitter))[0]
        given: Any = files.find(str(row["id"])) if files else cells.frame_counts(row["durations"])
        if not labelled:
            given = read_frame_counts(given) if files else given
            if vocab is None:
                symbols = _placeholders(len(given), ids, symbols)
            if not files and duration_hop is None and sum(given) == row["num_frames"]:
                # They already count this mel's frames, from wherever its audio was cut.
                row, seconds = row | {"start_sample": 0}, sum(given) * chosen.hop_length / chosen.sample_rate
        said = {name: row[name] for name in compared if isinstance(row.get(name), str)}
        is_foreign = labelled and not aligned.is_ours(given)
        texts = (said.get("text"), said.get("spoken_text")) if is_foreign else ()
        timing = rules.timing(given, symbols, seconds, texts, said.get("raw_text"))
        made: Row = {"phones": timing.tokens}
        if vocab is not None:
            made |= _token_row(vocab._ids(vocab._for_speaker(timing.tokens, row.get("speaker"))))
        elif ids is not None and (
            len(timing.tokens) != len(symbols or ()) or len(ids) - len(timing.tokens) not in (0, 1)
        ):
            raise ClipError("duration_count", "the alignment's tokens differ from token_ids; pass vocab=")
        num_tokens = made.get("num_tokens") or len(ids or timing.tokens)
        return made | timed_row(chosen, timing.ends, None, num_tokens, row)

    needed = ["id" if files else "durations", "num_frames", *[source] * (source == "text")]
    optional = ("token_ids", "phones", "speaker", "seconds", *_FROM_SOUND)
    needed += [name for name in compared if name != "audio"]
    needed += _language_column(vocab, present) if vocab else []
    streams_audio = "audio" in compared and isinstance(dataset, datasets.IterableDataset)
    columns = timed_columns(
        [name for name in ("pitch", "energy") if name in present and getattr(chosen, f"store_{name}")]
    )
    columns += named("phones") * (labelled and source == "phones") + TOKEN_COLUMNS * (vocab is not None)
    step = Step(
        "add_durations",
        list(dict.fromkeys([*needed, *(name for name in optional if name in present)])),
        columns,
        (REVISION, chosen._key(), duration_hop, vocab and _vocab_key(vocab)),
        compute,
        lambda row: (row, files and digest_file(files.find(str(row["id"])))),
        batch_rows=_AUDIO_BATCH_ROWS if streams_audio else Step.batch_rows,
        outdates=_FROM_DURATIONS,
        check=RowCheck(["id", *compared], partial(check, files)) if files else None,
    )
    return apply(step, dataset, num_proc)


def add_duration_matrices(dataset: Any) -> Any:
    """Add ``duration_matrix``, one-hot uint8 [frames, tokens] stored flat, and ``duration_matrix_shape``.

    The ``Collator`` makes the same matrix for each batch, without storing it.

    >>> from datasets import Dataset
    >>> row = add_duration_matrices(Dataset.from_dict({"durations": [[1, 2]]}))[0]
    >>> row["duration_matrix"], row["duration_matrix_shape"]
    ([1, 0, 0, 1, 0, 1], [3, 2])
    """
    if isinstance(dataset, dict):
        return each_split(dataset, add_duration_matrices)

    def compute(row: Row) -> Row:
        matrix = duration_matrix(np.array(cells.frame_counts(row["durations"]), np.int64)).astype(np.uint8)
        return {
            "duration_matrix": matrix.reshape(-1),
            "duration_matrix_shape": np.array(matrix.shape, np.int32),
        }

    columns = [
        Column("duration_matrix", "uint8", axis="items"),
        Column("duration_matrix_shape", "int32", axis="items"),
    ]
    step = Step("add_duration_matrices", ["durations"], columns, REVISION, compute, batch_rows=4)
    return apply(step, dataset)


def _sound_key(column: str, row: Row) -> object:
    return cells.audio_digest(row[column]), asdict(Adjustment.of(row))


def _recipe(recipe: Recipe | str) -> Recipe:
    return recipe if isinstance(recipe, Recipe) else Recipe.named(recipe)


def _source_column(vocab: Vocab) -> str:
    if not isinstance(vocab, Vocab):
        raise OptionError(
            f"vocab is {vocab!r}. Give corpus.vocab, Vocab.from_file(...) or Vocab.from_texts(...)."
        )
    return "phones" if vocab.tokens == "phones" else "text"


def _with_language(vocab: Vocab, dataset: Any, source: str) -> Vocab:
    """With the language of the first texts, if it needs one and the rows name none.

    All splits get one language, since a small one may be too short to show its own.
    """
    if not _lacks_language(vocab):
        return vocab
    splits = list(dataset.values()) if isinstance(dataset, dict) else [dataset]
    if any("language" in present or source not in present for present in map(column_names, splits)):
        return vocab
    rows = chain.from_iterable(
        islice(split.select_columns([source]).with_format(None), _SAMPLE_ROWS) for split in splits
    )
    texts = (row[source] for row in rows if isinstance(row[source], str))
    return replace(vocab, language=find_language(texts).language)


def _lacks_language(vocab: Vocab) -> bool:
    return vocab.tokens == "letters" and vocab.normalizer in BY_LANGUAGE and not vocab.language


def _language_column(vocab: Vocab, present: Container[str]) -> list[str]:
    return ["language"] * (_lacks_language(vocab) and "language" in present)


def _language(row: Row, vocab: Vocab) -> str | None:
    """As in a build, a language that was given for all wins over a row's own."""
    stated = row.get("language")
    return vocab.language or (stated if isinstance(stated, str) else None)


def _vocab_key(vocab: Vocab) -> object:
    return asdict(vocab), normalizer_key(vocab.normalizer)


def _token_row(ids: list[int]) -> Row:
    return {"token_ids": np.array(ids, np.int32), "num_tokens": len(ids)}


def _placeholders(counts: int, ids: Sequence[int] | None, phones: Sequence[str] | None) -> list[str]:
    """Frame counts need only the number of tokens. An end token, id 1, may come without a count."""
    if ids is None:
        return ["?"] * (counts if phones is None else len(phones))
    return ["?"] * (len(ids) - (counts == len(ids) - 1 and ids[-1] == 1))


def _checked_seconds(row: Row, recipe: Recipe) -> float:
    """The length of the whole clip. Raises ClipError if the row's frames are not this recipe's."""
    if row.get("seconds") is None:
        return float(row["num_frames"] * recipe.hop_length / recipe.sample_rate)
    whole = round(row["seconds"] * recipe.sample_rate)
    expected = recipe.num_frames(row.get("end_sample", whole) - row.get("start_sample", 0))
    if abs(expected - row["num_frames"]) > recipe.frame_multiple:
        raise ClipError(
            "duration_mismatch",
            f"its mel has {row['num_frames']} frames where {recipe.name} gives {expected}; "
            "use the recipe that add_mels had",
        )
    return float(row["seconds"])


def add_codes(
    dataset: Any,
    model: str | os.PathLike[str],
    *,
    column: str = "audio",
    device: Literal["cpu", "cuda"] = "cpu",
    jobs: int | None = None,
) -> Any:
    """Add ``codes`` [frames, codebooks], and ``num_frames`` unless that counts the frames of a mel.

    ``model`` is what ``build --codec`` takes, and ``column`` is as for ``add_mels``. ``jobs`` clips are
    encoded at a time, by default one a core, with one copy of the model. A second call with the same audio
    and model reads the ``datasets`` cache. Raises CorpusError.

    >>> row = add_codes(tc.Corpus("out").load("train").select([0]), "kyutai/mimi:8")[0]
    >>> row["num_frames"], len(row["codes"][0])
    (36, 8)
    """
    if isinstance(dataset, dict):
        return each_split(dataset, partial(add_codes, model=model, column=column, device=device, jobs=jobs))
    if jobs is not None and not (isinstance(jobs, int) and jobs > 0):
        raise OptionError(f"jobs is {jobs!r}, but must be a whole number above 0.")
    has_mel = not _OF_THE_MEL.isdisjoint(present := column_names(dataset)) and "num_frames" in present
    codec = CodecExtractor(CodecSpec.parse(model), device)
    step = Step(
        "add_codes",
        [column, *(name for name in ADJUSTED_BY if name in present)],
        [made for made in codec.columns if not (has_mel and made.name == "num_frames")],
        codec.key,
        lambda row: codec.extract_adjusted(
            cells.samples(row[column], codec.sample_rate)[0], Adjustment.of(row)
        ),
        partial(_sound_key, column),
        outdates=("code_scales",),
    )
    return apply(threaded(step, codec, jobs), dataset)


def threaded(step: Step, codec: CodecExtractor, jobs: int | None) -> Step:
    """The step of a codec, made to encode ``jobs`` clips at a time."""
    import loky

    threads = 1 if codec.device == "cuda" else jobs or loky.cpu_count()
    rows = min(_ROWS_A_THREAD * threads, 256)
    return replace(step, batch_rows=rows, map_rows=partial(_in_threads, codec, threads))


def _in_threads(codec: CodecExtractor, count: int, compute: Callable[..., Row], *rows: Iterable[Any]) -> Any:
    """torch releases the interpreter while it works, and new threads inherit the setting of ``inference``."""
    codec.prepare()
    with inference(), ThreadPoolExecutor(count) as pool:
        return list(pool.map(compute, *rows))
