"""Arithmetic, comparisons and logic on operands that broadcast."""
