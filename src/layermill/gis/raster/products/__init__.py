"""Satellite products as they are downloaded: which files are bands, and what their numbers mean."""

from layermill.gis.raster.products.source import panchromatic_of

__all__ = ["panchromatic_of"]
