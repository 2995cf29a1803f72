"""ExportTask: what every format's writer is given, and the rows that it reads a row group at a time."""

import copy
import logging
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from tts_corpus.audio.recipe import Recipe
from tts_corpus.auditing import run as auditing
from tts_corpus.auditing.clips import AuditedClip, read_clips
from tts_corpus.corpus.arrow import Row
from tts_corpus.corpus.columns import TEXT_COLUMNS, Feature
from tts_corpus.corpus.manifest import DEFAULT, SPLITS
from tts_corpus.corpus.reader import INDEX, Reader, RowGroup
from tts_corpus.exporting.audio import CUT, GAIN_DB, PLACE, STOP, span
from tts_corpus.exporting.folder import (
    CHAR_VOCAB,
    LEFT_OUT,
    SPEAKERS,
    VOCAB,
    name_list,
    renamed_ids,
    write_json,
)
from tts_corpus.exporting.options import ExportOptions
from tts_corpus.exporting.selection import ExportFault, draw_validation
from tts_corpus.runtime.errors import CorpusError
from tts_corpus.runtime.progress import Advance, hidden
from tts_corpus.runtime.wording import is_formula
from tts_corpus.runtime.workers import Workers
from tts_corpus.text.front_end import FrontEnd, Line
from tts_corpus.text.normalize import REWRITING
from tts_corpus.text.speaker_ids import stored_name

SPOKEN = "spoken_text"

_BATCH_ROWS = 512
_NAMED_IN_AN_ERROR = 5

warn = logging.getLogger(__name__).warning


@contextmanager
def warning_once() -> Iterator[None]:
    """An export that starts again does not repeat its warnings."""
    logger, said = logging.getLogger(__name__), Counter[str]()

    def is_new(record: logging.LogRecord) -> bool:
        said[message := record.getMessage()] += 1
        return said[message] == 1

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)


@dataclass
class ExportOutcome:
    """What a writer has to tell. ExportSummary has the meanings."""

    splits: dict[str, int]
    renamed: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    mended: dict[str, int] = field(default_factory=dict)
    missing_symbols: dict[str, int] = field(default_factory=dict)
    formulas: list[str] = field(default_factory=list)
    command: str | None = None
    seconds: float = 0.0
    references: dict[str, str] = field(default_factory=dict)


@dataclass
class ExportTask:
    """Export ``splits`` into ``folder``, which is renamed to ``target`` once it is whole.

    The rows of the clips with ``faults`` are passed over, and those ``held_out`` of the corpus's train split
    come as validation. A writer adds the clips that it has ``left_out``. ``listed`` has the lines of
    left_out.jsonl. ``audited`` is an audit of this corpus that is at hand.
    """

    corpus: Reader
    recipe: Recipe
    splits: list[str]
    options: ExportOptions
    folder: Path
    target: Path
    workers: Workers
    advance: Advance = lambda _: None
    outcome: ExportOutcome = field(default_factory=lambda: ExportOutcome({}))
    audited: auditing.Audit | None = None
    faults: dict[str, ExportFault] = field(default_factory=dict)
    held_out: set[str] = field(default_factory=set)
    # The audio is cut as for ``recipe``. A format may compute its trainer's features from it with another.
    features_recipe: Recipe = field(init=False)
    left_out: set[str] = field(default_factory=set)
    listed: list[dict[str, str]] = field(default_factory=list)
    stops: dict[str, float] = field(default_factory=dict)  # For each clip whose end is cut, its ``STOP``.

    def __post_init__(self) -> None:
        """Release 0.1.0 stored Common Voice's client_ids as names. An export has their labels."""
        self._stored, self._wanted = self.corpus, list(self.splits)
        self.corpus, self.features_recipe = copy.copy(self.corpus), self.recipe
        self.corpus.manifest = self.corpus.manifest.with_stored_names()
        vars(self.corpus).pop("vocab", None)  # Speaker-dependent phones hold the names too.

    @cached_property
    def audit(self) -> auditing.Audit:
        """The measures and findings of the whole corpus."""
        return self.audited or auditing.audit(self._stored, workers=self.workers)

    @cached_property
    def _every_clip(self) -> Sequence[AuditedClip]:
        """Listing them needs no audit."""
        return self.audited.sounds.clips if self.audited else read_clips(self._stored)

    def clips(self, split: str) -> list[AuditedClip]:
        """The clips that the export has in ``split``, which need not be their split in the corpus."""
        return [clip for clip in self._every_clip if self._split_of(clip.id, clip.split) == split]

    def start(self) -> None:
        """Empty the folder and the outcome, and count the clips of each split that is not left empty."""
        shutil.rmtree(self.folder)
        self.folder.mkdir()
        self.outcome, self.left_out, self.listed = ExportOutcome({}, self.outcome.renamed), set(), []
        self.stops = {}
        counts = Counter[str | None]()
        index = self.corpus.index(["id", "split"])
        for name, split in zip(index["id"].to_pylist(), index["split"].to_pylist(), strict=True):
            counts[self._split_of(name, split)] += 1
            if fault := self.faults.get(name):
                self.record(name, split, "left_out", dict([fault]))
        self.outcome.splits = {split: counts[split] for split in SPLITS if counts[split]}
        self.splits = list(self.outcome.splits)

    def hold_out(self, *, each_language: bool = False) -> bool:
        """Draw validation clips from those that are not ``left_out``, unless the corpus brings some.

        Returns whether that changed anything, in which case the export has started again.
        """
        usable = [
            clip
            for clip in self._every_clip
            if self._split_of(clip.id, clip.split) and clip.id not in self.left_out
        ]
        training = [clip for clip in usable if clip.split == "train"]
        validated = {clip.language for clip in usable if clip.split == "validation"}
        lacking = {clip.language for clip in training} - validated if each_language or not validated else ()
        training = [clip for clip in training if clip.id not in self.options.reference]
        drawn = draw_validation(self.audit, training, lacking) if lacking else set()
        if drawn == self.held_out - self.left_out:
            return False
        self.held_out = drawn
        self.start()
        return True

    def record(self, name: str, split: str, action: str, faults: Mapping[str, str]) -> None:
        """Count and list a clip that is "left_out" or "mended", with the detail of each reason."""
        counts = getattr(self.outcome, action)
        for reason, detail in faults.items():
            counts[reason] = counts.get(reason, 0) + 1
            self.listed.append(
                {"id": name, "split": split, "action": action, "reason": reason, "detail": detail}
            )

    def refusal(self, problem: str, advice: str = "") -> CorpusError:
        """An error that counts and shows what has been listed."""
        counts = Counter(line["reason"] for line in self.listed)
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in counts.items())
        first = "".join(f"\n  {line['id']}: {line['detail']}" for line in self.listed[:_NAMED_IN_AN_ERROR])
        return CorpusError(f"{problem.format(reasons=reasons)} The first are:{first}\n{advice}".rstrip())

    def check_strict(self) -> None:
        if self.listed and self.options.strict:
            raise self.refusal(
                "Some clips would be mended or left out ({reasons}), so with --strict nothing was written. "
                f"Without it, {LEFT_OUT} lists them all."
            )

    @cached_property
    def features(self) -> dict[str, Feature]:
        return self.corpus.manifest.features[self.recipe.name]

    @property
    def tokens(self) -> str | None:
        return self.corpus.manifest.settings.tokens

    @property
    def has_text(self) -> bool:
        return "text" in self.corpus.manifest.features[DEFAULT]

    @property
    def kept(self) -> list[str]:
        """The names of the user's own columns."""
        return [column.name for column in self.corpus.manifest.columns(DEFAULT) if column.kept]

    def rows(self, split: str, columns: Sequence[str] = (), *, audio: bool = False) -> Iterator[Row]:
        """Each clip's text, size and kept columns, those of the recipe's ``columns`` that it has, and
        perhaps the ``PLACE`` of its audio. Reading them moves the progress bar.
        """
        wanted = [name for name in [*columns, *(CUT if audio else ())] if name in self.features]
        parts = {INDEX: self._described} | ({self.recipe.name: wanted} if wanted else {})
        for row in self.stored_rows(split, parts, audio=audio):
            yield row
            self.advance(1)

    def stored_rows(
        self, split: str, parts: Mapping[str, Sequence[str]], *, audio: bool = False
    ) -> Iterator[Row]:
        """As ``Reader.rows``, for the clips that the export has in ``split``."""
        sources = [split, "train"] if split == "validation" and self.held_out else [split]
        return chain.from_iterable(self._rows_from(source, split, parts, audio) for source in sources)

    def audio_places(self, stored_split: str) -> Iterator[tuple[RowGroup, int]]:
        """The ``PLACE`` of each clip that the corpus has in that split."""
        for shard in self.corpus.shards(DEFAULT, stored_split):
            for group in self.corpus.layout(shard)[1]:
                yield from ((group, place) for place in range(len(group.rows)))

    def text_batches(self, split: str, columns: Sequence[str] = ()) -> Iterator[list[Row]]:
        """The same clips without their features or audio, with more ``columns`` of the index.

        Each has ``spoken_text``, which is its text where the normaliser changes no words.
        """
        rows = self._listed_rows(split, columns)
        while batch := list(islice(rows, _BATCH_ROWS)):
            if SPOKEN not in batch[0]:
                for row, spoken in zip(batch, self._spoken(batch), strict=True):
                    row[SPOKEN] = spoken
            yield batch

    def spoken_rows(self, split: str) -> Iterator[Row]:
        """``rows`` with their audio and their ``spoken_text``."""
        texts = (row[SPOKEN] for batch in self.text_batches(split) for row in batch)
        for row, spoken in zip(self.rows(split, audio=True), texts, strict=True):
            yield row | {SPOKEN: spoken}

    def exported_seconds(self) -> float:
        """The length of the clips that were written, as they are cut."""
        rate = self.recipe.sample_rate
        rows = (row for split in self.splits for row in self._listed_rows(split))
        spans = (span(row, self.recipe, rate) for row in rows if row["id"] not in self.left_out)
        return round(sum(end - start for start, end in spans) / rate, 2)

    def name_files(self, *, dots: bool = True, spaces: bool = True) -> None:
        """Choose each clip's ``stem``, which is the same whichever splits are exported."""
        ids = self.corpus.index(["id"])["id"].to_pylist()
        renamed = self.outcome.renamed = renamed_ids(ids, dots=dots, spaces=spaces)
        if renamed:
            message = "Some ids are not safe as file names, such as %r, now %s. export.json lists all %d."
            warn(message, *next(iter(renamed.items())), len(renamed))

    def stem(self, row: Row) -> str:
        return self.outcome.renamed.get(row["id"], str(row["id"]))

    def note_formulas(self, row: Row, *cells: object) -> None:
        """Remember a clip whose line of a list has a cell that a spreadsheet would run."""
        if any(isinstance(cell, str) and is_formula(cell) for cell in cells):
            self.outcome.formulas.append(row["id"])

    def write_vocabularies(self) -> None:
        """The recipe, and the lists that give the corpus's own ids their meaning."""
        write_json(self.folder / "recipe.json", asdict(self.features_recipe))
        if self.corpus.manifest.speakers:
            (self.folder / SPEAKERS).write_bytes(name_list(self.corpus.manifest.speakers))
        if self.tokens:
            (self.folder / VOCAB).write_bytes(name_list(self.corpus.vocab.symbols))
        if "char_ids" in self.features:
            (self.folder / CHAR_VOCAB).write_bytes(name_list(self.corpus.char_vocab.symbols))

    def _listed_rows(self, split: str, columns: Sequence[str] = ()) -> Iterator[Row]:
        cut = {self.recipe.name: CUT} if "gain" in self.features else {}
        return self.stored_rows(split, {INDEX: [*self._described, *columns], **cut})

    def _rows_from(
        self, source: str, split: str, parts: Mapping[str, Sequence[str]], audio: bool
    ) -> Iterator[Row]:
        places = self.audio_places(source)
        for row in self.corpus.rows(source, parts) if source in self._wanted else ():
            if audio:
                row[PLACE] = next(places, None)
                if row[PLACE] is None:
                    raise self.corpus.out_of_line()
            if self._split_of(row["id"], source) == split:
                yield _labelled(row | {STOP: self.stops[row["id"]]} if row["id"] in self.stops else row)

    def _split_of(self, name: str, stored: str) -> str | None:
        """None for a clip that is not exported."""
        if name in self.faults or stored not in self._wanted:
            return None
        return "validation" if name in self.held_out else stored

    @cached_property
    def _described(self) -> Sequence[str]:
        spoken = [SPOKEN] if SPOKEN in self.corpus.manifest.features[DEFAULT] else []
        gain = [GAIN_DB] if GAIN_DB in self.corpus.manifest.features[DEFAULT] else []
        sizes = ("seconds", "sample_rate", "channels")
        return [*(column.name for column in TEXT_COLUMNS), *spoken, *sizes, *gain, *self.kept]

    @cached_property
    def _normaliser(self) -> FrontEnd | None:
        """For a corpus from before spoken texts were stored. Its user may not have the normaliser's extra."""
        front_end = FrontEnd(self.corpus.manifest.settings)
        if front_end.settings.normalizer not in REWRITING - {"auto"}:
            return None
        try:
            front_end.letters([Line("1")])
        except CorpusError as error:
            warn("The text is exported as written, with its numbers and abbreviations. %s", error)
            return None
        return front_end

    def _spoken(self, rows: Sequence[Row]) -> list[str | None]:
        with hidden():
            if self._normaliser is None:
                return [row["text"] for row in rows]
            lines = [Line(row["text"], None, row["language"]) for row in rows]
            return [text or None for text in self._normaliser.letters(lines)]


def _labelled(row: Row) -> Row:
    return row | {"speaker": stored_name(row["speaker"])} if row.get("speaker") else row
