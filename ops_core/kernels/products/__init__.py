"""Matrix products: the general contraction, its register tiles, and thin or shallow ones."""
