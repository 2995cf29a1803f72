"""Collator: rows in, padded NumPy arrays out."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from tts_corpus.audio.recipe import Recipe
from tts_corpus.batching.assembly import BatchAssembly
from tts_corpus.batching.checked_row import Array
from tts_corpus.batching.checks import check_counts
from tts_corpus.batching.rows import as_rows
from tts_corpus.batching.settings import CollatorOptions
from tts_corpus.errors import CorpusError


class Collator:
    """Turns rows into a dictionary of padded NumPy arrays. It is picklable, and serves as any ``collate_fn``.

    docs/batching.md lists each field with its shape and type. Lengths and masks come with their field. In
    every batch, each clip has a duration for each token, and its durations sum to its ``mel_lengths``.

    Args:
        recipe: The Recipe that made the rows, or its name. Mels are padded with its silence.
        fields: What to make. By default, those of id, speaker_id, token_ids, mel and durations that the rows
            can give.
        token_multiple, frame_multiple: Pad the token axis, or the reduced frame axis, to a multiple.
        fixed_tokens, fixed_frames: Pad that axis to this size in every batch. A longer clip is an error.
        blank_id: Put this id before, between and after the tokens, as VITS does. Blanks last 0 frames.
        reduction: Keep one frame in so many.
        offset: The first frame kept, below ``reduction``; or "random", drawn from seed, epoch and clip id.
        segment_frames: Keep a random stretch of so many frames of each clip, with the samples under it.
        fractional_positions: Divide each position by its token's duration.
        guide_width: The width of attention guides.
        global_guide: (tokens, reduced frames) of one guide for all clips, in place of one for each.
        statistics: ``corpus.statistics[recipe name]``, to standardise pitch and energy with.
        per_speaker: Standardise with each speaker's own statistics.
        seed: For random offsets and segments.

    Raises:
        OptionError: An option is unknown, out of range or at odds with another.

    >>> rows = [{"token_ids": [4, 5], "durations": [1, 2]}, {"token_ids": [6], "durations": [2]}]
    >>> batch = Collator("hifigan", fields=["token_ids", "durations"])(rows)
    >>> batch["token_ids"].tolist(), batch["token_lengths"].tolist()
    ([[4, 5], [6, 0]], [2, 1])
    """

    def __init__(
        self,
        recipe: Recipe | str,
        *,
        fields: Sequence[str] | None = None,
        token_multiple: int = 1,
        frame_multiple: int = 1,
        fixed_tokens: int | None = None,
        fixed_frames: int | None = None,
        blank_id: int | None = None,
        reduction: int = 1,
        offset: int | Literal["random"] = 0,
        segment_frames: int | None = None,
        fractional_positions: bool = False,
        guide_width: float = 0.2,
        global_guide: tuple[int, int] | None = None,
        statistics: Mapping[str, Any] | None = None,
        per_speaker: bool = False,
        seed: int = 0,
    ) -> None:
        self._settings = CollatorOptions(
            recipe=recipe if isinstance(recipe, Recipe) else Recipe.named(recipe),
            fields=None if fields is None else (fields,) if isinstance(fields, str) else tuple(fields),
            token_multiple=token_multiple,
            frame_multiple=frame_multiple,
            fixed_tokens=fixed_tokens,
            fixed_frames=fixed_frames,
            blank_id=blank_id,
            reduction=reduction,
            offset=offset,
            segment_frames=segment_frames,
            fractional_positions=fractional_positions,
            guide_width=guide_width,
            global_guide=global_guide,
            statistics=statistics,
            per_speaker=per_speaker,
            seed=seed,
        )
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch of random offsets and segments in a loader of your own. Our adapters need no call."""
        check_counts(least=0, epoch=epoch)
        self._epoch = epoch

    def __call__(self, rows: Any, *, epoch: int | None = None) -> dict[str, Array]:
        """Collate a list of rows, a mapping of columns or an Arrow table.

        Raises CorpusError, naming the clip, for a row that lacks a column, whose lengths disagree, or that
        does not fit a fixed shape. Nothing is ever cut to fit.
        """
        check_counts(least=0, optional=True, epoch=epoch)
        found = as_rows(rows, self._settings.columns)
        if not found:
            raise CorpusError("A batch needs at least one row, with a column that the collator reads.")
        return BatchAssembly(found, self._settings, self._epoch if epoch is None else epoch).batch()
