"""Remake the sample corpus. Run from the root: python -m scripts.make_sample

Needs Festival with two voices; on Debian: festival festvox-kallpc16k festvox-us-slt-hts.
"""

from pathlib import Path

import numpy as np
import soundfile

from scripts.festival_speech import Speech, synthesize

FOLDER = Path(__file__).parent.parent / "tts_corpus" / "sample"
HOP_LENGTH = 256

# Each line is the spoken text, or "written text|spoken text".
SENTENCES = {
    "kal": [
        "The ferry leaves before the fog lifts.",
        "Bring 12 jars of plum jam.|Bring twelve jars of plum jam.",
        "Who moved the yellow chair?",
        "First the thunder, then the rain.",
        "Dr. Moss keeps bees on the roof.|Doctor Moss keeps bees on the roof.",
        "A good cook measures twice.",
        "Watch out, the paint is wet!",
        "The boy found a shell in his shoe.",
        "Nothing grows under that bridge.",
        "We sang all the way home.",
    ],
    "slt": [
        "Her garden smells of mint and smoke.",
        "The ticket cost $5.|The ticket cost five dollars.",
        "Should we paint the kitchen blue?",
        "Slowly, the old engine began to turn.",
        "The mill closed in 1984.|The mill closed in nineteen eighty four.",
        "I usually enjoy a quiet evening.",
        "Look how the river shines!",
        "Three geese walked through the village.",
        "Take the 2nd path, by the oak.|Take the second path, by the oak.",
        "Fresh bread is worth the journey.",
    ],
}


def durations(speech: Speech) -> list[int]:
    """Frames of the hifigan recipe for each token, from the rounded ends."""
    ends = np.round([token.end * speech.sample_rate / HOP_LENGTH for token in speech.tokens]).astype(int)
    return np.diff(np.minimum(ends, len(speech.samples) // HOP_LENGTH), prepend=0).tolist()


def main() -> None:
    (FOLDER / "wavs").mkdir(exist_ok=True)
    lines = []
    for voice, sentences in SENTENCES.items():
        speeches = synthesize([sentence.split("|")[-1] for sentence in sentences], voice)
        for number, (sentence, speech) in enumerate(zip(sentences, speeches, strict=True), 1):
            name = f"{voice}-{number:03}"
            path = FOLDER / "wavs" / f"{name}.flac"
            soundfile.write(path, speech.samples, speech.sample_rate, "PCM_16", compression_level=1.0)
            phones = " ".join(token.label for token in speech.tokens)
            frames = " ".join(map(str, durations(speech)))
            lines.append(f"{name}|{sentence.split('|')[0]}|{speech.text}|{phones}|{voice}|{frames}\n")
    (FOLDER / "metadata.csv").write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    main()
