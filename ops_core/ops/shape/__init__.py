"""Ops that move elements about, or measure a shape."""
