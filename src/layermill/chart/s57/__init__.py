"""The S-57 format: its catalogue of objects, and writing a cell."""
