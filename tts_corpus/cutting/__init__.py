"""The cut command: from long recordings and their text to a transcript of spans."""
