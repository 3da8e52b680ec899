"""Combining values into the elements, or rows of them, that indices name."""
