"""The independent check of a finished chart against its source: vetoes and measures."""
