"""Planning shards, writing them, and reusing those of an earlier build."""
