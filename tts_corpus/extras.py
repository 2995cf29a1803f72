"""Optional dependencies, imported only when a call needs them."""

from importlib import import_module
from typing import Any

from tts_corpus.errors import CorpusError


def require(module: str, extra: str) -> Any:
    """Import ``module``, or say in one line which extra provides it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.split(".")[0]
        raise CorpusError(
            f'This needs {package}. Install it with: pip install "tts-corpus[{extra}]"'
        ) from error
