"""What the aligner is to listen for in each recording: the transcript's phones, G2P's, or letters."""

from collections.abc import Sequence
from typing import Any

from tts_corpus.alignment.aligner.files import Spoken
from tts_corpus.dataset.options import Options
from tts_corpus.errors import ClipError, CorpusError, Rejection
from tts_corpus.text.g2p import Pronunciation, backend_version, phonemize_each, read_lexicon
from tts_corpus.text.normalize import normalize_all
from tts_corpus.text.words import clean, split_words
from tts_corpus.transcripts.records import Utterance
from tts_corpus.transcripts.source import Recording


def say(
    recordings: Sequence[Recording], options: Options, failures: list[Rejection]
) -> tuple[dict[str, Any], list[Spoken]]:
    """The content of alignment.json, and the clips. Those with nothing to align go to ``failures``."""
    lines = [recording.utterance for recording in recordings]
    has_phones = any(line.phones for line in lines) and options.tokens != "letters"
    if lines and all(line.text is None for line in lines) and (options.g2p or not has_phones):
        raise CorpusError("The transcript has no text to align. See how it reads with: build --dry-run")
    texts = normalize_all([line.text or "" for line in lines], options.normalizer)
    lexicon = read_lexicon(options.lexicon) if options.lexicon else {}
    said: Sequence[Pronunciation | str | ClipError] = texts
    if options.g2p:
        languages = [options.language or line.language for line in lines]
        said = phonemize_each(texts, languages, backend=options.g2p, lexicon=lexicon)
    elif has_phones:
        said = list(map(_given, lines, texts))

    clips = []
    for recording, line, own in zip(recordings, lines, said, strict=True):
        if isinstance(own, ClipError):
            failures.append(Rejection(line.line, line.id, own.reason, own.detail))
        else:
            symbols, words = (own, ()) if isinstance(own, str) else (own.phones, own.words)
            clips.append(Spoken(line.id, recording.path, line.speaker or "", symbols, words))
    record = {
        "tokens": "phones" if options.g2p or has_phones else "letters",
        "g2p": options.g2p,
        "g2p_version": backend_version(options.g2p) if options.g2p else None,
        "language": options.language if options.g2p else None,
        "normalizer": options.normalizer if options.g2p or not has_phones else None,
        "lexicon": {word: " ".join(phones) for word, phones in lexicon.items()} or None,
    }
    return record, clips


def _given(line: Utterance, text: str) -> Pronunciation | ClipError:
    if not line.phones:
        return ClipError("no_phones", "the line has no phones, and others do; add them, or use --g2p")
    return Pronunciation(line.phones, tuple(word.spelling for word in split_words(clean(text))))
