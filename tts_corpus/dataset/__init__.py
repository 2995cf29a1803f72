"""Building, storing and opening a corpus."""
