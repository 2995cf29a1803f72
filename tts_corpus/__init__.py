"""Turn transcripts and audio into a versioned text-to-speech dataset.

Only the names in ``__all__`` are public. Each is imported on first use, so importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tts_corpus._version import __version__

if TYPE_CHECKING:
    from tts_corpus.errors import CorpusError

_HOMES = {
    "BucketSampler": "batching.sampler",
    "Collator": "batching.collator",
    "Corpus": "dataset.corpus",
    "CorpusError": "errors",
    "Recipe": "audio.recipe",
    "TtsCorpusBuilder": "dataset.builder",
    "Vocab": "text.vocab",
    "add_duration_matrices": "dataset.steps",
    "add_durations": "dataset.steps",
    "add_mels": "dataset.steps",
    "add_token_ids": "dataset.steps",
    "build": "dataset.build",
    "export_corpus": "export.run",
    "order_by_bucket": "batching.ordering",
    "push": "hub.push",
    "read_tfrecords": "export.tfrecord_reader",
    "read_transcript": "transcripts.reader",
    "to_tf_dataset": "batching.tf_adapter",
    "to_torch": "batching.torch_adapter",
}

__all__ = ["CorpusError", "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
