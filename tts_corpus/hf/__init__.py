"""The datasets builder and the map steps."""
