"""Decoding audio, and the features that recipes make of it."""
