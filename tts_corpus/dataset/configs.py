"""The configs of a corpus: their columns, their rows, and the key that digests a shard of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from tts_corpus.audio.recipe import Recipe
from tts_corpus.dataset.arrays import GUIDE, ArraySpec, load_array
from tts_corpus.dataset.clip import Clip
from tts_corpus.dataset.columns import AUDIO, Feature, matrix, sequence, value
from tts_corpus.dataset.features import Row, recipe_key, sound_features, timed_features, timed_row
from tts_corpus.dataset.manifest import DEFAULT, PROMPTS
from tts_corpus.hashing import digest_values

# Raise it whenever the same clips would give other rows, apart from the sound columns.
REVISION = 1

TEXT_FEATURES = {
    "text": value("string"),
    "raw_text": value("string"),
    "phones": sequence("string"),
    "speaker": value("string"),
    "language": value("string"),
}
TOKEN_FEATURES = {"token_ids": sequence("int32"), "num_tokens": value("int32")}


@dataclass(frozen=True)
class Config:
    """``sound`` names the columns that depend on the audio alone, which an older shard can supply."""

    name: str
    features: dict[str, Feature]
    recipe: Recipe | None = None
    recipe_key: str | None = None
    sound: tuple[str, ...] = ()
    arrays: tuple[ArraySpec, ...] = ()

    def key(self, split: str, number: int, clips: Sequence[Clip]) -> str:
        widths = [array.width for array in self.arrays]
        hasher = xxhash.xxh3_128(
            digest_values(REVISION, self.name, split, number, self.features, self.recipe_key, widths).encode()
        )
        for clip in clips:
            if self.recipe is None:
                parts = [
                    clip.name,
                    clip.digest,
                    clip.text,
                    clip.raw_text,
                    clip.phones,
                    clip.speaker,
                    clip.language,
                ]
                numbers = clip.token_ids if self.name == PROMPTS else b""
            else:
                digests = [clip.arrays.get(array.name, ("", ""))[1] for array in self.arrays]
                parts = [
                    clip.sound_key,
                    str(clip.speaker_id),
                    str(len(clip.token_ids)),
                    str(len(clip.char_ids)),
                    *digests,
                ]
                numbers = (
                    clip.token_ids + clip.char_ids + (clip.timing.ends.tobytes() if clip.timing else b"")
                )
            hasher.update(repr((clip.id, parts, len(numbers))).encode() + numbers)
        return hasher.hexdigest()

    def recipe_row(self, clip: Clip, sound: Row, recipe: Recipe) -> Row:
        """Raises ClipError if one of the user's arrays does not fit."""
        row = {**plain_row(clip), **sound}
        if clip.timing:
            row |= timed_row(clip.timing, row["num_tokens"], sound, recipe)
        for spec in self.arrays:
            array = load_array(spec, clip, sound["num_frames"], recipe)
            row[spec.name] = array.reshape(-1) if spec.name == GUIDE else array
            row[f"{spec.name}_shape"] = np.array(array.shape, np.int32)
        return row


def plain_row(clip: Clip, audio: bytes | None = None) -> dict[str, Any]:
    return {
        "id": clip.id,
        "audio": {"bytes": audio, "path": clip.name},
        "text": clip.text,
        "raw_text": clip.raw_text,
        "phones": clip.phones,
        "speaker": clip.speaker,
        "language": clip.language,
        "seconds": clip.seconds,
        "speaker_id": clip.speaker_id,
        "token_ids": np.frombuffer(clip.token_ids, "<i4"),
        "char_ids": np.frombuffer(clip.char_ids, "<i4"),
        "num_tokens": len(clip.token_ids) // 4,
    }


def default_config(clips: Sequence[Clip]) -> Config:
    return Config(
        DEFAULT, {"id": value("string"), "audio": AUDIO, **_text_features(clips), "seconds": value("float64")}
    )


def prompts_config(prompts: Sequence[Clip]) -> Config:
    return Config(PROMPTS, {"id": value("string"), **_text_features(prompts), **TOKEN_FEATURES})


def recipe_config(recipe: Recipe, clips: Sequence[Clip], arrays: Sequence[ArraySpec]) -> Config:
    features = {"id": value("string")}
    if any(clip.speaker for clip in clips):
        features["speaker_id"] = value("int32")
    if any(clip.token_ids for clip in clips):
        features |= TOKEN_FEATURES
    if any(clip.char_ids for clip in clips):
        features["char_ids"] = sequence("int32")
    sound = sound_features(recipe, clips[0].span is not None)
    features |= sound
    if clips[0].timing:
        features |= timed_features(sound)
    for spec in arrays:
        if spec.name == GUIDE:
            features |= {GUIDE: sequence("uint8"), f"{GUIDE}_shape": sequence("int32")}
        else:
            features[spec.name] = matrix(spec.width or 1)
    return Config(recipe.name, features, recipe, recipe_key(recipe), tuple(sound), tuple(arrays))


def _text_features(clips: Sequence[Clip]) -> dict[str, Feature]:
    return {name: kind for name, kind in TEXT_FEATURES.items() if any(getattr(clip, name) for clip in clips)}
