"""The files that audit and show are asked to write."""

from pathlib import Path

from tts_corpus.errors import OptionError


def prepared(path: Path, *suffixes: str) -> Path:
    """Checked before the work starts. The suffix keeps a slip from overwriting a transcript or a shard."""
    path = path.expanduser()
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise OptionError(f"Cannot write {path}: give a file name that ends in {' or '.join(suffixes)}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
