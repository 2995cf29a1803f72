"""The build: from sources to a stored corpus."""
