"""Reading a built corpus, from a folder or from the Hub."""
