"""What an output folder already holds: the last build, and the finished shards of an interrupted one."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.parquet as pq

from tts_corpus import progress
from tts_corpus.dataset.clip import sound_key
from tts_corpus.dataset.index import frames_column
from tts_corpus.dataset.manifest import MANIFEST, PROMPTS, Manifest, Shard, StoredFile, read_manifest
from tts_corpus.dataset.shard_job import RECEIPT_SUFFIX, KnownShard, read_receipt
from tts_corpus.hashing import digest_file
from tts_corpus.workers import Workers

Place = tuple[str, int]


@dataclass
class Previous:
    manifest: Manifest | None = None
    layout: dict[Place, list[str]] = field(default_factory=dict)
    shards: list[KnownShard] = field(default_factory=list)

    @property
    def splits(self) -> dict[str, str]:
        present = {clip: split for (split, _), ids in self.layout.items() for clip in ids}
        return (self.manifest.former_splits if self.manifest else {}) | present


def read_previous(folder: Path, staging: Path, workers: Workers) -> Previous:
    """Every file is hashed, so that a damaged one is made again and never copied from."""
    previous = Previous()
    if (folder / MANIFEST).exists():
        previous.manifest = manifest = read_manifest(folder / MANIFEST)
        if _is_whole((folder / manifest.index.path, manifest.index)):
            previous.layout, previous.shards = _from_index(folder, manifest)
        else:
            previous.layout, previous.shards = _from_shards(folder, manifest)
    listed = len(previous.shards)
    for receipt in sorted(staging.glob(f"*/*{RECEIPT_SUFFIX}")):
        staged = receipt.with_suffix(".parquet")
        location = staged if staged.exists() else folder / staged.relative_to(staging)
        if known := read_receipt(receipt, location):
            previous.shards.append(known)
    if not previous.shards:
        return previous
    whole = []
    with progress.task("Checking shards", len(previous.shards)) as advance:
        verdicts = workers.map(_is_whole, ((known.location, known.shard) for known in previous.shards))
        for place, (known, verdict) in enumerate(zip(previous.shards, verdicts, strict=True)):
            if verdict:
                whole.append(known)
            elif place < listed:
                logging.getLogger(__name__).warning(
                    "%s is damaged or missing, and is made again.", known.shard.path
                )
            advance(1)
    previous.shards = whole
    return previous


def _is_whole(job: tuple[Path, StoredFile]) -> bool:
    try:
        return digest_file(job[0]) == job[1].xxh3
    except FileNotFoundError:
        return False


def _from_index(folder: Path, manifest: Manifest) -> tuple[dict[Place, list[str]], list[KnownShard]]:
    names = ["id", "split", "shard", "audio_digest", "span", *map(frames_column, manifest.recipes)]
    with pq.ParquetFile(folder / manifest.index.path) as file:
        index = file.read(names).to_pydict()
    keys = [
        sound_key(digest, span or None)
        for digest, span in zip(index["audio_digest"], index["span"], strict=True)
    ]
    rows = defaultdict(list)
    for row, place in enumerate(zip(index["split"], index["shard"], strict=True)):
        rows[place].append(row)

    def known(shard: Shard) -> KnownShard:
        own = [] if shard.config == PROMPTS else rows[shard.split, shard.number]
        frames = index.get(frames_column(shard.config))
        return KnownShard(
            shard,
            folder / shard.path,
            [index["id"][row] for row in own],
            [keys[row] for row in own],
            [frames[row] for row in own] if frames else [],
        )

    layout = {place: [index["id"][row] for row in own] for place, own in rows.items()}
    return layout, [known(shard) for shard in manifest.shards]


def _from_shards(folder: Path, manifest: Manifest) -> tuple[dict[Place, list[str]], list[KnownShard]]:
    """With the index lost, the shards still give the splits, and unchanged ones are still kept."""
    layout, shards = {}, []
    for shard in manifest.shards:
        if shard.config != PROMPTS and _is_whole((folder / shard.path, shard)):
            with pq.ParquetFile(folder / shard.path) as file:
                found = file.read(["id", "num_frames"] if shard.recipe_key else ["id"]).to_pydict()
            layout[shard.split, shard.number] = found["id"]
            shards.append(
                KnownShard(shard, folder / shard.path, found["id"], [], found.get("num_frames", []))
            )
    return layout, shards
