"""The tokens of a built corpus that is the source, with their times and arrays, taken as they are stored."""

import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace
from operator import eq
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from tts_corpus.alignment.timing import Timing
from tts_corpus.building.clips.spelling import SYMBOLS, spelling
from tts_corpus.building.clips.stage import Stage, each
from tts_corpus.building.clips.table import ClipTable
from tts_corpus.corpus.reader import Reader
from tts_corpus.errors import OptionError
from tts_corpus.format.arrow import Row
from tts_corpus.format.columns import COLUMNS, GUIDE, array_column
from tts_corpus.format.manifest import PROMPTS, Manifest
from tts_corpus.options.arrays import ArraySpec
from tts_corpus.options.groups import Options
from tts_corpus.options.settings import Settings
from tts_corpus.sources.built import STORED
from tts_corpus.sources.source import in_batches
from tts_corpus.text.front_end import TextSettings

_TOKEN_IDS, _PHONES = f"{STORED}token_ids", f"{STORED}phones"
_TIMES = pa.list_(pa.float64())


def stored_text(clips: ClipTable, corpus: Reader | None, options: Options) -> TextSettings | None:
    """The settings that made the corpus's tokens, if those tokens still hold. Then no G2P is needed."""
    if corpus is None or options.alignments or options.lexicon:
        return None
    text = corpus.manifest.settings
    is_same = (options.normalizer, options.language) == (text.normalizer, text.language)
    is_same &= options.tokens in (None, text.tokens) and options.g2p in (None, text.g2p)
    if not (is_same and all(map(eq, clips.values("text"), clips.values(f"{STORED}text")))):
        return None
    changes = {name: getattr(options, name) for name in ("unknown", "speaker_phones")}
    eos = text.eos if options.eos is None else options.eos
    return replace(text, eos=eos, trim_pauses=text.trim_pauses or options.trim_pauses, **changes)


def with_stored_lexicon(text: TextSettings, corpus: Reader | None, options: Options) -> TextSettings:
    """For phones that are made again by the same back end."""
    if corpus and not options.lexicon and text.g2p == (before := corpus.manifest.settings).g2p:
        return replace(text, lexicon=before.lexicon)
    return text


def with_stored_tokens(
    clips: ClipTable, manifest: Manifest, text: TextSettings, options: Options
) -> ClipTable:
    """In place of spelling and timing the clips."""
    before = manifest.settings
    if not clips.has(f"{STORED}token_ends") and (options.trim_pauses or options.drop_empty_tokens):
        raise OptionError("--trim-pauses and --drop-empty-tokens need durations. Give --alignments.")

    def restore(clip: Row) -> Row:
        ends, span, phones = (clip[STORED + name] for name in ("token_ends", "span", "phones"))
        symbols = _stored_symbols(clip, manifest)
        if not len(ends):
            return {"symbols": symbols, "phones": phones}
        timing = Timing(tuple(symbols), np.array(ends), (span[0], span[1]) if len(span) else None)
        if options.trim_pauses and not timing.span:
            timing = timing.without_edge_pauses()
        if options.drop_empty_tokens:
            timing = timing.without_empty_tokens()
        if before.tokens == "phones" and len(timing.tokens) < len(symbols):
            phones = timing.tokens
        return {"symbols": timing.tokens, "phones": phones, "token_ends": timing.ends, "span": timing.span}

    writes = {"symbols": SYMBOLS, "phones": SYMBOLS, "token_ends": _TIMES, "span": _TIMES}
    reads = ["speaker", *(STORED + name for name in ("token_ids", "token_ends", "span", "phones"))]
    with_letters = spelling(replace(text, marks=False)).run(clips)
    return Stage("Reading stored tokens", reads, each(restore), writes).run(with_letters)


def stored_prompts(corpus: Reader) -> Iterator[pa.Table]:
    """The corpus's prompts, as the records of a source."""
    groups = (group for shard in corpus.shards(PROMPTS) for group in corpus.groups(shard))
    rows = enumerate((row for group in groups for row in group.to_pylist()), 1)
    records = (
        row | {"line": line, "split": "test", _TOKEN_IDS: row["token_ids"], _PHONES: row.get("phones")}
        for line, row in rows
    )
    return in_batches(records, {_TOKEN_IDS: pa.list_(pa.int32()), _PHONES: SYMBOLS})


def with_stored_symbols(prompts: ClipTable, manifest: Manifest, text: TextSettings) -> ClipTable:
    """In place of spelling the prompts."""
    restore = each(lambda prompt: {"symbols": _stored_symbols(prompt, manifest), "phones": prompt[_PHONES]})
    stage = Stage(
        "Reading stored tokens",
        ["speaker", _TOKEN_IDS, _PHONES],
        restore,
        {"symbols": SYMBOLS, "phones": SYMBOLS},
    )
    return stage.run(spelling(replace(text, marks=False)).run(prompts))


def _stored_symbols(clip: Row, manifest: Manifest) -> list[str]:
    text, ids = manifest.settings, clip[_TOKEN_IDS]
    vocabulary = manifest.vocabularies.get(text.tokens or "", [])
    suffix = f"_{clip['speaker']}" * text.speaker_phones
    return [vocabulary[number].removesuffix(suffix) for number in ids[: len(ids) - text.eos].tolist()]


def stored_arrays(corpus: Reader, settings: Settings) -> tuple[ArraySpec, ...]:
    """The maintainer's own arrays, and those of --array. Their temporary files go when ``corpus`` does."""
    folder = Path(tempfile.mkdtemp(prefix="tts-corpus-arrays-"))
    weakref.finalize(corpus, shutil.rmtree, folder, ignore_errors=True)
    manifest, specs = corpus.manifest, {}
    config, recipe = next(iter(manifest.recipes.items()))
    for name in manifest.features[config].keys() - {own.name for own in settings.arrays}:
        if name == GUIDE or (name not in COLUMNS and array_column(name)):
            spec = ArraySpec(name, folder / name, None)
            if re.fullmatch(r"\w+", name) and (spec.per_token or settings.recipes[0] == recipe):
                specs[name] = spec
                spec.folder.mkdir(parents=True, exist_ok=True)
    columns = {config: [column.name for spec in specs.values() for column in spec.columns]}
    for row in (row for split in manifest.splits if specs for row in corpus.rows(split, columns)):
        for name, spec in specs.items():
            if len(array := row[name].reshape(row[f"{GUIDE}_shape"]) if name == GUIDE else row[name]):
                np.save(spec.folder / f"{quote(row['id'], safe='')}.npy", array)
    return (*(specs[name] for name in manifest.features[config] if name in specs), *settings.arrays)
