"""Cutting an image into nested objects, and estimating the scale to cut it at."""
