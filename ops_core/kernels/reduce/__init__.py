"""Folding many values into few: over axes, cumulatively, and by segment."""
