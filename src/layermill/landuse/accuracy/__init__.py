"""How far to trust a map: validation on held-out labels, and estimates from a probability sample."""
