"""Sources: whatever clips come from, read as batches of records with a reference to each clip's audio."""
