"""Who speaks at each moment, where the first guess has one phrase of a second voice."""

import numpy as np
import pytest
import soundfile

from tests.cutting.readings import known_truth
from tests.support import SHARED, needs_shared
from tts_corpus.voices.frames import FRAME_SECONDS, is_speech, voice_frames
from tts_corpus.voices.turns import has_second_voice, main_voice, voice_scores

KERSTIN = SHARED / "data" / "long" / "kerstin"


@needs_shared
@pytest.mark.slow
def test_one_odd_sentence_does_not_put_a_second_voice_into_the_others():
    timeline = voice_frames(*soundfile.read(KERSTIN / "reading.opus", dtype="float32"))
    sentences = [sentence for sentence in known_truth(KERSTIN) if sentence.text]
    spans = [slice(round(start / FRAME_SECONDS), round(end / FRAME_SECONDS)) for start, end, _ in sentences]
    guess = [int("Fräsmaschine" in sentence.text) for sentence in sentences]
    _, scores = voice_scores(timeline, is_speech(timeline), spans, guess)
    assert sum(has_second_voice(scores[span]) for span in spans) <= 2
    assert np.count_nonzero([main_voice(scores[span]) for span in spans]) <= 1
