"""Stores a tiny corpus with the format's optional additions: python -m scripts.make_release_mixture FOLDER"""

import sys
import tempfile
from pathlib import Path
from typing import Any, ClassVar

import soundfile

import tts_corpus as tc
from tts_corpus.sample import write_sample

TALK = """id,audio,start,end,text,mood,stars
bring,kal-002.flac,0.2,0.7,Bring 12,calm,4.5
jars,kal-002.flac,0.7,1.0,jars,keen,3
"""
WORDS = "id,audio,text,mood,stars\nher,her.flac,Her,calm,5\n"


class Loudness(tc.Extractor):
    name = "loudness"
    sample_rate = 22050
    columns: ClassVar[dict[str, str]] = {"peak": "float32", "rms": "float32[frames]"}

    def extract(self, samples: Any) -> dict[str, Any]:
        frames = samples[: len(samples) // 2205 * 2205].reshape(-1, 2205)
        return {"peak": abs(samples).max(), "rms": (frames**2).mean(axis=1) ** 0.5}


def build_mixture(scratch: Path, target: Path) -> Any:
    """Two spans of one clip of the sample, and the first word of another as a second source."""
    write_sample(scratch / "sample")
    for name, lines in ("talk", TALK), ("words", WORDS):
        (scratch / name).mkdir()
        (scratch / name / "metadata.csv").write_text(lines, encoding="utf-8")
    (scratch / "sample/wavs/kal-002.flac").rename(scratch / "talk/kal-002.flac")
    samples, rate = soundfile.read(scratch / "sample/wavs/slt-001.flac", dtype="int16")
    soundfile.write(scratch / "words/her.flac", samples[3000:7410], rate)
    return tc.build(
        [
            {"path": scratch / "talk", "speaker": "kal", "language": "en"},
            {"path": scratch / "words", "speaker": "slt", "language": "en-us"},
        ],
        target,
        recipes=[tc.Recipe.named("hifigan", n_mels=8)],
        normalizer="english",
        keep=["mood", "stars"],
        extractors=[Loudness()],
    )


def main(target: Path) -> None:
    if target.exists():
        raise SystemExit(f"{target} exists, and a released corpus is never made again.")
    with tempfile.TemporaryDirectory() as scratch:
        build_mixture(Path(scratch), target)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
