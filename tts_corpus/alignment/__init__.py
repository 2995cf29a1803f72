"""Times of tokens: read from label files, or found by the aligner."""
