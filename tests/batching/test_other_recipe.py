"""Rows of one recipe, given to a collator of another."""

from itertools import permutations

import datasets
import numpy as np
import pytest
import soundfile

import tts_corpus as tc
from tests.audio.files import speech
from tests.support import write_source

SCALES = ["hifigan", "dctts", "whisper", "kaldi"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    source = write_source(folder / "source", ["1|Tea for two.", "2|Two for tea."])
    for number in (1, 2):
        soundfile.write(folder / f"source/wavs/{number}.wav", speech(number), 22050)
    tc.build(source, folder / "out", recipes=[*SCALES, "vits"], validation=0, float16=True)
    return tc.Corpus(folder / "out")


@pytest.mark.parametrize(("made_by", "other"), list(permutations(SCALES, 2)))
def test_bare_rows_on_another_scale_are_refused(corpus, made_by, other):
    rows = list(corpus.load(recipe=made_by))
    assert len(tc.Collator(made_by)(rows)["mel"]) == 2
    with pytest.raises(tc.CorpusError, match=f"that {other} did not make"):
        tc.Collator(other)(rows)


@pytest.mark.slow
@pytest.mark.parametrize("streaming", [False, True])
def test_an_adapter_refuses_any_other_recipe_even_behind_a_function(corpus, streaming):
    rows, collator = corpus.load(recipe="vits", streaming=streaming), tc.Collator("hifigan")
    with pytest.raises(tc.CorpusError, match="other settings"):
        tc.to_torch(rows, collator, batch_size=2)
    with pytest.raises(tc.CorpusError, match="other settings"):
        next(iter(tc.to_torch(rows, lambda batch: collator(batch), batch_size=2)))


@pytest.mark.slow
def test_an_adapter_refuses_a_mixture_of_recipes(corpus):
    rows = datasets.concatenate_datasets([corpus.load(recipe=name) for name in ("hifigan", "vits")])
    with pytest.raises(tc.CorpusError, match="other settings"):
        tc.to_torch(rows, tc.Collator("hifigan"), batch_size=2)


def test_a_few_frames_are_too_few_to_show_another_recipe():
    """Three frames of loud noise can, by chance, span as little as Whisper's mels do."""
    collator, frame = tc.Collator("hifigan", fields=["mel"]), np.linspace(-1.5, 0.1, 80, dtype=np.float32)
    assert collator([{"mel": np.tile(frame, (3, 1))}])["mel"].shape == (1, 3, 80)
    with pytest.raises(tc.CorpusError, match="that hifigan did not make"):
        collator([{"mel": np.tile(frame, (30, 1))}])
