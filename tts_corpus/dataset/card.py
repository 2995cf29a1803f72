"""README.md: the dataset card. Of all that it shows, only the user's description counts as Markdown."""

import json
import re
from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from importlib.resources import files
from urllib.parse import quote

import jinja2

from tts_corpus.audio.recipe import Recipe
from tts_corpus.dataset.card_metadata import (
    descriptive_metadata,
    front_matter,
    loading_metadata,
    one_line,
    totals,
)
from tts_corpus.dataset.manifest import MANIFEST, Manifest

_MOST_LISTED = 2000
_MEANINGS = {
    "id": "The clip's name, the same in every config and version",
    "audio": "`bytes` of the original file, and its `path` in the source",
    "text": "What is said",
    "raw_text": "The text as written, before it was normalised",
    "phones": "The pronunciation",
    "speaker": "The speaker's name",
    "language": "The language, as the source names it",
    "seconds": "The length of the audio",
    "speaker_id": "The speaker's place in the list below",
    "token_ids": "int32 [tokens]: places in the vocabulary below",
    "num_tokens": "The length of `token_ids`",
    "char_ids": "int32 [letters]: the text as places in the vocabulary of letters",
    "mel": "[frames, n_mels]: the log mel spectrogram",
    "num_frames": "The length of `mel`",
    "durations": "int32 [tokens]: the frames that each token lasts",
    "pitch": "float32 [frames]: Hz, and 0 where unvoiced",
    "energy": "float32 [frames]: the norm of each frame's spectrum",
    "token_pitch": "float32 [tokens]: the mean pitch of each token",
    "token_energy": "float32 [tokens]: the mean energy of each token",
    "start_sample": "Where the features start in the audio, at the recipe's rate",
    "end_sample": "Where they end",
    "gain": "The factor that the audio was scaled by before the features were made",
    "attention_guide": "uint8 [tokens * frames]: attention weights times 255, flat",
    "attention_guide_shape": "The two sizes of `attention_guide`",
}


def render_card(manifest: Manifest) -> str:
    """The same manifest always gives the same card."""
    metadata, (clips, hours) = descriptive_metadata(manifest), totals(manifest)
    names = [name for features in manifest.features.values() for name in features]
    body = _template().render(
        manifest=manifest,
        card=manifest.card,
        text=manifest.settings,
        clips=clips,
        seconds=hours * 3600,
        languages=metadata.get("language"),
        repo=_literal(manifest.card.repo),
        split=next(iter(manifest.splits), "train"),
        recipe=next(iter(manifest.recipes.values()), None),
        columns={name: _MEANINGS.get(name) or _own_array(name) for name in names},
        settings=[field.name for field in fields(Recipe) if field.name != "name"],
    )
    return front_matter(metadata | loading_metadata(manifest)) + body


def with_repo(card: str, repo: str | None) -> str:
    """The card with its examples loading ``repo``, or for None a path that the reader fills in."""
    start = re.search(r"^Loading needs only `datasets`", card, re.MULTILINE)
    prose, examples = (card[: start.start()], card[start.start() :]) if start else (card, "")
    calls = r'^(\w+ = (?:next\(iter\()?(?:load_dataset|tc\.Corpus)\()"(?:[^"\\\n]|\\.)*"'
    return prose + re.sub(calls, lambda call: call[1] + _literal(repo), examples, flags=re.MULTILINE)


def _literal(repo: str | None) -> str:
    return json.dumps(repo or "path/to/corpus")


def _own_array(name: str) -> str:
    return (
        f"float32 [{'tokens' if name.startswith('token_') else 'frames'}, width]: the maintainer's own array"
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters.update(
        number="{:,}".format,
        hours=lambda hours: f"{hours:,.2f}" if hours >= 1 else f"{hours:.3f}",
        duration=lambda seconds: (
            f"{seconds / 3600:,.1f} hours" if seconds >= 3600 else f"{seconds / 60:.1f} minutes"
        ),
        plain=_plain,
        link=_link,
        listing=_listing,
        fenced=_fenced,
    )
    return environment.from_string(files(__package__).joinpath("card.md.j2").read_text("utf-8"))


def _plain(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, and reads better bare."""
    return re.sub(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def _link(url: str) -> str:
    if not re.match("https?://", url := one_line(url)):
        return _plain(url)
    return f"<{quote(url, safe='/:?#@!$&()*+,;=%~')}>"


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.strip()}\n{fence}"


def _listing(names: Sequence[str]) -> str:
    """A JSON list, in which a space shows and no symbol is markup. Invisible ones are spelled out."""
    cells = [json.dumps(name, ensure_ascii=not name.isprintable()) for name in names[:_MOST_LISTED]]
    lines = ",\n ".join(", ".join(cells[start : start + 10]) for start in range(0, len(cells), 10))
    rest = f"\n\n`{MANIFEST}` lists the other {len(names) - len(cells):,}." if len(names) > len(cells) else ""
    return _fenced(f"[{lines}]", "json") + rest
