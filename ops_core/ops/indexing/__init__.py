"""Ops that read and write at indices."""
