"""Depth contours and depth areas, generalised toward deeper water only."""
