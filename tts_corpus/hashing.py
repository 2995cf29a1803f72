"""Content keys, and the place where results are kept under them."""

import json
import os
from pathlib import Path

import xxhash

_READ_BYTES = 1 << 18  # Small enough to be hashed while still in the processor's cache.


def digest_bytes(data: bytes | bytearray | memoryview) -> str:
    """128 bits of XXH3 in hex: fast enough that every build can hash every byte of its source."""
    return xxhash.xxh3_128_hexdigest(data)


def digest_file(path: str | os.PathLike[str]) -> str:
    """``digest_bytes`` of a file, in constant memory."""
    hasher = xxhash.xxh3_128()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(_READ_BYTES):
            hasher.update(block)
    return hasher.hexdigest()


def has_digest(expected: tuple[Path, str]) -> bool:
    """Whether the file is there and whole."""
    path, digest = expected
    return path.is_file() and digest_file(path) == digest


def digest_values(*values: object) -> str:
    """The digest of JSON-like values; the same in every process and on every machine."""
    return digest_bytes(json.dumps(values, sort_keys=True).encode())


def cache_folder(name: str) -> Path:
    """A folder of the user's cache, which is safe to delete. TTS_CORPUS_CACHE moves it."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tts-corpus"
    folder = Path(os.environ.get("TTS_CORPUS_CACHE") or default) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
