"""Extractors: what is computed from the sound of each clip."""
