"""What an output folder already holds: the last build, and the finished shards of an interrupted one."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from tts_corpus import progress
from tts_corpus.dataset.clip import sound_key
from tts_corpus.dataset.index import frames_column
from tts_corpus.dataset.manifest import MANIFEST, PROMPTS, Manifest, Shard, read_manifest
from tts_corpus.dataset.seals import read_seals, seal_of
from tts_corpus.dataset.shard_job import RECEIPT_SUFFIX, KnownShard, read_receipt
from tts_corpus.hashing import has_digest
from tts_corpus.workers import Workers

Place = tuple[str, int]


class Previous:
    """Every shard that may have been touched is hashed, so that a damaged one is made again."""

    def __init__(self, folder: Path, staging: Path, workers: Workers) -> None:
        self.manifest = manifest = read_manifest(folder / MANIFEST) if (folder / MANIFEST).exists() else None
        self.layout: dict[Place, list[str]] = {}
        staged = list(_finished(folder, staging))
        files = [(folder / shard.path, shard.xxh3) for shard in (manifest.shards if manifest else ())]
        seals = read_seals(folder)
        self._sealed = {file for file in files if seal_of(*file) in seals}
        files = [file for file in files if file not in self._sealed]
        self._files = [*files, *((known.location, known.shard.xxh3) for known in staged)]
        self._verdicts = workers.start(has_digest, self._files)
        self._listed: list[KnownShard] = []
        if manifest:
            indexed = has_digest((folder / manifest.index.path, manifest.index.xxh3))
            self.layout, self._listed = (_from_index if indexed else _from_shards)(folder, manifest)
        self._staged = staged

    @property
    def splits(self) -> dict[str, str]:
        present = {clip: split for (split, _), ids in self.layout.items() for clip in ids}
        return (self.manifest.former_splits if self.manifest else {}) | present

    def whole_shards(self) -> list[KnownShard]:
        """Waits for the hashing, which runs beside whatever the caller has done meanwhile."""
        if not self._files:
            return self._listed
        whole = set(self._sealed)
        with progress.task("Checking shards", len(self._files)) as advance:
            for file, verdict in zip(self._files, self._verdicts, strict=True):
                if verdict:
                    whole.add(file)
                advance(1)
        for known in self._listed:
            if (known.location, known.shard.xxh3) not in whole:
                logging.getLogger(__name__).warning(
                    "%s is damaged or missing, and is made again.", known.shard.path
                )
        return [
            known for known in [*self._listed, *self._staged] if (known.location, known.shard.xxh3) in whole
        ]


def _finished(folder: Path, staging: Path) -> Iterator[KnownShard]:
    """An interrupted build may have moved some of its shards into place already."""
    for receipt in sorted(staging.glob(f"*/*{RECEIPT_SUFFIX}")):
        staged = receipt.with_suffix(".parquet")
        if known := read_receipt(
            receipt, staged if staged.exists() else folder / staged.relative_to(staging)
        ):
            yield known


def _from_index(folder: Path, manifest: Manifest) -> tuple[dict[Place, list[str]], list[KnownShard]]:
    names = ["id", "split", "shard", "audio_digest", "span", *map(frames_column, manifest.recipes)]
    with pq.ParquetFile(folder / manifest.index.path) as file:
        index = file.read(names, use_threads=False).to_pydict()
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
        if shard.config != PROMPTS and has_digest((folder / shard.path, shard.xxh3)):
            with pq.ParquetFile(folder / shard.path) as file:
                found = file.read(["id", "num_frames"] if shard.recipe_key else ["id"]).to_pydict()
            layout[shard.split, shard.number] = found["id"]
            shards.append(
                KnownShard(shard, folder / shard.path, found["id"], [], found.get("num_frames", []))
            )
    return layout, shards
