"""diff: how two built corpora differ, from their manifests and indexes alone."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

import xxhash

from tts_corpus.corpus.reader import Reader
from tts_corpus.format.card.metadata import totals
from tts_corpus.format.manifest import PROMPTS, Manifest
from tts_corpus.hub.lineage import renumbered

# What can change about a clip, and the columns of the index that show it.
_ASPECTS = {
    "audio": ("audio_digest",),
    "text": ("text", "raw_text"),
    "phones": ("phones",),
    "tokens": ("token_ids",),
    "timing": ("token_ends", "span"),
    "speaker": ("speaker",),
    "language": ("language",),
    "arrays": ("arrays_digest",),
    "split": ("split",),
}
_DIGEST_BYTES = 8


@dataclass(frozen=True, kw_only=True)
class Difference:
    """``clips`` and ``hours`` are pairs: before and after. ``changed`` maps an id to what changed about it.

    ``renumbered`` describes ids that no longer mean the same, and ``other`` names the rest that differs.
    """

    added: list[str]
    removed: list[str]
    changed: dict[str, list[str]]
    clips: tuple[int, int]
    hours: tuple[float, float]
    new_symbols: list[str]
    new_speakers: list[str]
    renumbered: list[str]
    other: list[str]


def diff(before: str | os.PathLike[str], after: str | os.PathLike[str]) -> Difference:
    """Each is a folder or ``org/name[@version]``. No shard is downloaded. Raises CorpusError."""
    first, second = Reader(before), Reader(after)
    old, new = first.manifest, second.manifest
    unmatched, added, changed = dict(_digests(first)), [], {}
    for clip, digests in _digests(second):
        if (earlier := unmatched.pop(clip, None)) is None:
            added.append(clip)
        elif earlier != digests:
            spans = (slice(start, start + _DIGEST_BYTES) for start in range(0, len(digests), _DIGEST_BYTES))
            changed[clip] = [
                name for name, at in zip(_ASPECTS, spans, strict=True) if earlier[at] != digests[at]
            ]
    symbols = [
        symbol
        for kind, own in new.vocabularies.items()
        for symbol in _new(old.vocabularies.get(kind, []), own)
    ]
    (old_clips, old_hours), (new_clips, new_hours) = totals(old), totals(new)
    return Difference(
        added=sorted(added),
        removed=sorted(unmatched),
        changed=dict(sorted(changed.items())),
        clips=(old_clips, new_clips),
        hours=(old_hours, new_hours),
        new_symbols=list(dict.fromkeys(symbols)),
        new_speakers=_new(old.speakers, new.speakers),
        renumbered=renumbered(old, new),
        other=list(_other(old, new)),
    )


def _new(old: Sequence[str], new: Sequence[str]) -> list[str]:
    known = set(old)
    return [name for name in new if name not in known]


def _digests(corpus: Reader) -> Iterator[tuple[str, bytes]]:
    """Tokens count by their symbols, so that other numbering alone changes no clip."""
    manifest = corpus.manifest
    symbols = dict(enumerate(manifest.vocabularies.get(str(manifest.settings.tokens), [])))
    for table in corpus.index_groups(["id", *(name for own in _ASPECTS.values() for name in own)]):
        for batch in table.to_batches(1000):
            for row in batch.to_pylist():
                row["token_ids"] = list(map(symbols.get, row["token_ids"]))
                values = (repr([row[name] for name in own]).encode() for own in _ASPECTS.values())
                yield row["id"], b"".join(map(xxhash.xxh3_64_digest, values))


def _other(old: Manifest, new: Manifest) -> Iterator[str]:
    for name in old.recipes | new.recipes:
        if name not in old.recipes or name not in new.recipes:
            yield f"recipe {name} {'added' if name in new.recipes else 'removed'}"
            continue
        before, after = asdict(old.recipes[name]), asdict(new.recipes[name])
        yield from (
            f"recipe {name}: {key} {before[key]} to {after[key]}"
            for key in after
            if before[key] != after[key]
        )
    if [shard.xxh3 for shard in old.shards_of(PROMPTS)] != [shard.xxh3 for shard in new.shards_of(PROMPTS)]:
        yield "prompts changed"
    names = {"settings": "text settings", "rejected": "rejections", "card": "card text"}
    yield from (
        f"{words} changed" for name, words in names.items() if getattr(old, name) != getattr(new, name)
    )
