"""The report: one HTML file that needs no network. Each of its lists has a budget of bytes."""

import base64
import hashlib
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from tts_corpus.corpus.reader import Reader
from tts_corpus.errors import CorpusError
from tts_corpus.files import write_whole
from tts_corpus.format.manifest import REJECTED
from tts_corpus.report.audit.clips import AuditedClip
from tts_corpus.report.audit.findings import CHECKS, ERROR, Finding
from tts_corpus.report.audit.media import LONGEST_SECONDS, Media, MediaMaker, Token
from tts_corpus.report.audit.norms import Doubles
from tts_corpus.report.audit.run import Audit

# With the three tables and the earlier exclusions, these come to 23 MB.
_PLAYER_BYTES, _LIST_BYTES, _TABLE_BYTES, _EXCLUDED_BYTES = 16_000_000, 3_500_000, 500_000, 2_000_000
_MOST_PLAYERS, _MOST_CLIPS, _MOST_ROWS = 150, 2000, 1000
_PLAYER_SECONDS = 1500


def write_page(audit: Audit, path: Path, name: str) -> None:
    """Write the report of the corpus called ``name``."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    environment.globals.update(checks=CHECKS)
    parts: Any = environment.get_template("parts.html").module
    reader, clips = audit.decoder.reader, audit.sounds.clips
    by_clip = defaultdict(list)
    for finding in audit.findings:
        by_clip[finding.place].append(finding)
    flagged = np.isin(np.arange(len(clips)), list(by_clip))
    listed = list(islice(by_clip.items(), _MOST_CLIPS))
    media = _media(audit, listed)
    players = _within(
        (parts.clip(clips[place], own, media[place]) for place, own in listed[: len(media)]), _PLAYER_BYTES
    )
    rest = _within(
        (parts.clip(clips[place], own, None) for place, own in listed[len(players) :]), _LIST_BYTES
    )
    excluded = (r for r in _rejections(reader) if r["reason"] == "excluded")
    speakers = _speakers(audit, flagged)
    style, script = (
        (files(__package__) / "templates" / f"page.{k}").read_text("utf-8") for k in ("css", "js")
    )
    page = environment.get_template("page.html").render(
        name=name,
        audit=audit,
        manifest=reader.manifest,
        seconds=sum(clip.seconds for clip in clips),
        flagged=len(by_clip),
        errors=sum(own[0].severity == ERROR for own in by_clip.values()),
        counts=Counter(check for own in by_clip.values() for check in {f.check for f in own}),
        rows=players + rest,
        players=len(players),
        plots=[
            _histogram("Length", "seconds", np.array([clip.seconds for clip in clips]), flagged),
            _histogram("Loudness", "LUFS", audit.sounds["loudness_lufs"], flagged),
            _histogram("Speaking rate", "sounds a second", audit.rates, flagged),
        ],
        speakers=_within((parts.row(cells) for cells in speakers[:_MOST_ROWS]), _TABLE_BYTES),
        num_speakers=len(speakers),
        symbols=_within(
            (parts.symbol(*cells) for cells in islice(_symbols(audit), _MOST_ROWS)), _TABLE_BYTES
        ),
        rejected=_within(
            (parts.row(list(r.values()), 3) for r in islice(_rejections(reader), _MOST_ROWS)), _TABLE_BYTES
        ),
        excluded=_within((parts.excluded(r) for r in excluded), _EXCLUDED_BYTES),
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_whole(path, page.encode())


def _within(pieces: Iterable[Markup], budget: int) -> list[Markup]:
    kept = []
    for piece in pieces:
        if (budget := budget - len(piece.encode())) < 0:
            break
        kept.append(piece)
    return kept


def _media(audit: Audit, listed: Sequence[tuple[int, list[Finding]]]) -> dict[int, Media]:
    clips, worst = audit.sounds.clips, listed[:_MOST_PLAYERS]
    lengths = np.cumsum([min(clips[place].seconds, LONGEST_SECONDS) for place, _ in worst])
    focus = {
        place: sum(own[0].span or ()) / 2
        for place, own in worst[: int(lengths.searchsorted(_PLAYER_SECONDS))]
    }
    chosen = [clips[place] for place in focus]
    maker = MediaMaker(focus, _known_tokens(audit.decoder.reader, chosen), audit.fitter)
    made = audit.decoder.map(maker.media, chosen, "Making the report")
    return {clip.place: media for part in made for clip, media in part}


def _known_tokens(reader: Reader, clips: Sequence[AuditedClip]) -> dict[int, list[Token]]:
    known, first = {}, 0
    for table in reader.index_groups(["token_ids", "token_ends", "span"]):
        for clip in clips:
            if 0 <= clip.place - first < len(table):
                (row,) = table.slice(clip.place - first, 1).to_pylist()
                if ends := row["token_ends"]:
                    starts, labels = [(row["span"] or [0.0])[0], *ends], reader.vocab.decode(row["token_ids"])
                    known[clip.place] = list(zip(starts, ends, labels, strict=False))
        first += len(table)
    return known


def _rejections(reader: Reader) -> Iterator[dict[str, str]]:
    if not reader.manifest.rejected:
        return
    with reader.store.fetch([REJECTED])[0].open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                record = json.loads(line)
                yield {key: str(record[key]) for key in ("line", "id", "reason", "detail")}
            except (ValueError, KeyError, TypeError) as error:
                raise CorpusError(f"{REJECTED}, line {number} is damaged. Build again.") from error


def _histogram(title: str, unit: str, values: Doubles, flagged: NDArray[np.bool_]) -> dict[str, Any] | None:
    """Bar heights and tick places are in percent."""
    if not (known := np.isfinite(values)).any():
        return None
    low, median, high = np.quantile(values[known], [0, 0.5, 1])
    rough = max(high - low, 1) / 5
    step = min(s for m in (1, 2, 5, 10) if (s := m * 10 ** math.floor(math.log10(rough))) >= rough)
    ticks = np.arange(math.floor(low / step), math.floor(high / step) + 2) * step
    edges = np.linspace(ticks[0], ticks[-1], (len(ticks) - 1) * (10 if known.sum() > 200 else 5) + 1)
    everyone, marked = (np.histogram(values[which], edges)[0] for which in (known, known & flagged))
    heights = (
        np.where(c > 0, np.maximum(100 * c / everyone.max(), 3), 0).round(1) for c in (everyone, marked)
    )
    return {
        "title": title,
        "summary": f"median {median:.1f} {unit}, from {low:.1f} to {high:.1f}",
        "bars": list(zip(edges, edges[1:], everyone, marked, *heights, strict=False)),
        "ticks": [f"{tick:g}" for tick in ticks],
    }


def _speakers(audit: Audit, flagged: NDArray[np.bool_]) -> list[list[str]]:
    """Those with the most flagged clips come first."""
    clips, rows = audit.sounds.clips, []
    measures = (audit.sounds["loudness_lufs"], audit.sounds["snr_db"], audit.rates)
    for group in sorted(audit.sounds.groups, key=lambda group: (-flagged[group].sum(), -len(group))):
        first = clips[group[0]]
        known = [v[group][np.isfinite(v[group])] if len(v) else v for v in measures]
        rows.append(
            [
                (first.speaker or "(unnamed)") + (f" ({first.language})" if first.language else ""),
                f"{len(group):,}",
                f"{sum(clips[place].seconds for place in group) / 60:,.1f}",
                *(f"{np.median(values):.1f}" if len(values) else "" for values in known),
                f"{flagged[group].sum():,}",
            ]
        )
    return rows


def _symbols(audit: Audit) -> Iterator[tuple[str, dict[str, int], bool]]:
    """Each symbol in use, with its clips by split: first those that train lacks, then from the rarest."""
    if coverage := audit.coverage:
        totals = coverage.totals
        for symbol in sorted(
            np.flatnonzero(totals).tolist(), key=lambda s: (not coverage.is_unseen(s), totals[s])
        ):
            counts = {split: int(own[symbol]) for split, own in coverage.clips.items()}
            label = coverage.symbols[symbol]
            shown = "space" if label == " " else label if label.isprintable() else ascii(label)
            yield shown, counts, coverage.is_unseen(symbol)
