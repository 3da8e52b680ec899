"""Reductions, scans, segments and selections."""
