"""Model files of other frameworks, turned into ordinary graphs of catalogue ops."""
