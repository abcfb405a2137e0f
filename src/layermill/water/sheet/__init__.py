"""Measuring a scan: its frame, line width, paper and inks."""
