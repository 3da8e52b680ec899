"""Ops that rescale each slice of a tensor by statistics of that slice."""
