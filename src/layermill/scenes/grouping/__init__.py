"""Sorting photos that have no labels."""
