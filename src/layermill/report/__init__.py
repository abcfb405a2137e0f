"""Generic figures and the HTML page."""
