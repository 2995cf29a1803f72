"""``python -m tts_corpus`` is the tts-corpus command."""

from tts_corpus.cli.app import main

main()
