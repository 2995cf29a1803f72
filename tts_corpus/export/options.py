"""The options of an export, and the formats that each belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from tts_corpus.errors import OptionError

FORMATS = ("tfrecord", "torch", "npy", "ljspeech")
SCHEMAS = ("vits", "sequence", "las", "t2t")
COMPRESSIONS = ("none", "GZIP", "ZLIB")

# The formats or schemas that take each option.
_TAKEN_BY = {
    "schema": ("tfrecord",),
    "compression": ("tfrecord",),
    "shard_mb": ("tfrecord", "torch"),
    "names": ("tfrecord", "torch"),
    "blanks": ("vits",),
    "pad": ("vits",),
    "pad_tokens": ("vits",),
    "pad_samples": ("vits",),
    "symmetric_window": ("vits",),
    "go_eos": ("sequence",),
    "audio": ("torch",),
    "reduction": ("npy",),
    "guide_width": ("npy",),
    "sample_rate": ("ljspeech",),
}
_RANGES = {
    "pad_tokens": (1, 1_000_000),
    "pad_samples": (1, 50_000_000),
    "reduction": (1, 64),
    "sample_rate": (1000, 384_000),
}


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    format: str
    schema: str | None = None
    compression: str | None = None
    shard_mb: float = 128
    names: Mapping[str, str] | None = None
    blanks: bool = False
    pad: bool = True
    pad_tokens: int | None = None
    pad_samples: int | None = None
    symmetric_window: bool = False
    go_eos: bool = False
    audio: bool = False
    reduction: int = 4
    guide_width: float = 0.2
    sample_rate: int | None = None

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise OptionError(f"There is no format {self.format!r}. Choose from: {', '.join(FORMATS)}.")
        if self.format == "tfrecord":
            check_schema(self.schema)
        for field in fields(self)[1:]:
            takers = _TAKEN_BY[field.name]
            if getattr(self, field.name) != field.default and not {self.format, self.schema} & set(takers):
                flag = "no-pad" if field.name == "pad" else field.name.replace("_", "-")
                kind = "schema" if takers[0] in SCHEMAS else "format"
                raise OptionError(f"--{flag} goes only with --{kind} {' or '.join(takers)}.")
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and least <= value <= most):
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
