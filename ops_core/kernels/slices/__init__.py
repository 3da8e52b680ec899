"""The totals of each slice of a tensor, then a map over the slice while it is in the cache."""
