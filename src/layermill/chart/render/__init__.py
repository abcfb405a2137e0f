"""The chart in print: label sizes, colours, smoothed lines and the page."""
