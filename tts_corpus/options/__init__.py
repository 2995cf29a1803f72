"""The options that commands share, and reading them from corpus.toml."""
