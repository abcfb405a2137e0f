"""Shoal-biased selection of soundings under the triangle and edge tests."""
