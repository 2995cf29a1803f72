"""Text to symbols, and symbols to ids."""
