"""Rasters, vectors, grids, tiles, tracing, styles and safe writing."""
