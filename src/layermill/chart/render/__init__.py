"""The chart in print: label sizes, symbols, colours, QGIS styles and the page."""
