"""Corrections by the user: each acts where it lies, unless it names a colour for the whole sheet."""
