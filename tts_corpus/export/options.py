"""The formats and the options of an export. This module is read for --help, so it imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from tts_corpus.errors import OptionError

# For each format, the module of this package whose ``write(task: ExportTask)`` writes it.
FORMATS = {"tfrecord": "tfrecord.writer", "torch": "torch_shards", "npy": "npy", "ljspeech": "ljspeech"}
SCHEMAS = ("vits", "sequence", "las", "t2t")
COMPRESSIONS = ("none", "GZIP", "ZLIB")


def _option(default: Any, metavar: str | None, takers: str, help: str, **more: Any) -> Any:
    """``takers`` are the formats or schemas that take it, and ``limits`` are those of a whole number."""
    about = {"metavar": metavar, "takers": takers.split(), "help": f"{', '.join(takers.split())}: {help}"}
    return field(default=default, metadata=about | more)


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    format: str
    schema: str | None = _option(None, "|".join(SCHEMAS), "tfrecord", "the records' layout.")
    compression: str | None = _option(None, "|".join(COMPRESSIONS), "tfrecord", "none by default.")
    shard_mb: float = _option(128, "MB", "tfrecord torch", "a file's size. [default: 128]")
    names: Mapping[str, str] | None = _option(
        None, "SPLIT=NAME", "tfrecord torch", "how a split's files begin; repeatable.", repeatable=True
    )
    blanks: bool = _option(False, None, "vits", "put id 0 around every token.")
    pad: bool = _option(True, None, "vits", "give all records of a split one size.", flags=["--pad/--no-pad"])
    pad_tokens: int | None = _option(
        None, "N", "vits", "pad text to N. [default: the longest]", limits=(1, 1_000_000)
    )
    pad_samples: int | None = _option(
        None, "N", "vits", "pad wav to N. [default: the longest]", limits=(1, 50_000_000)
    )
    symmetric_window: bool = _option(False, None, "vits", "make spec with the window of vits-jax.")
    go_eos: bool = _option(False, None, "sequence", "use the start, end and lengths of e2e_asr.")
    audio: bool = _option(False, None, "torch", "add each clip's waveform.")
    reduction: int = _option(4, "R", "npy", "coarse mels keep one frame in R. [default: 4]", limits=(1, 64))
    guide_width: float = _option(0.2, "G", "npy", "the attention guides' g. [default: 0.2]")
    sample_rate: int | None = _option(
        None, "HZ", "ljspeech", "the wavs' rate. [default: the recipe's]", limits=(1000, 384_000)
    )

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise OptionError(f"There is no format {self.format!r}. Choose from: {', '.join(FORMATS)}.")
        if self.format == "tfrecord":
            check_schema(self.schema)
        for option in fields(self)[1:]:
            name, value, takers = option.name, getattr(self, option.name), option.metadata["takers"]
            if value != option.default and not {self.format, self.schema} & set(takers):
                flag = "no-pad" if name == "pad" else name.replace("_", "-")
                kind = "schema" if takers[0] in SCHEMAS else "format"
                raise OptionError(f"--{flag} goes only with --{kind} {' or '.join(takers)}.")
            least, most = option.metadata.get("limits", (None, None))
            if least and value is not None and not (isinstance(value, int) and least <= value <= most):
                raise OptionError(f"{name} is {value!r}, but must be a whole number from {least} to {most}.")
        for name in ("shard_mb", "guide_width"):
            if not getattr(self, name) > 0:
                raise OptionError(f"{name} is {getattr(self, name)}, but must be above 0.")
        if not self.pad and (self.pad_tokens or self.pad_samples):
            raise OptionError("--no-pad contradicts --pad-tokens and --pad-samples. Keep one or the other.")
        if self.format == "tfrecord":
            object.__setattr__(self, "compression", compression_named(self.compression or "none"))


def check_schema(schema: str | None) -> None:
    if schema not in SCHEMAS:
        problem = "TFRecords need a --schema" if schema is None else f"There is no schema {schema!r}"
        raise OptionError(f"{problem}. Choose from: {', '.join(SCHEMAS)}.")


def compression_named(name: str) -> str:
    """One of COMPRESSIONS, from any case. TensorFlow writes none as the empty string."""
    for known in COMPRESSIONS:
        if known.lower() == (name.lower() or "none"):
            return known
    raise OptionError(f"There is no compression {name!r}. Choose from: {', '.join(COMPRESSIONS)}.")
