"""The page: its panels and the map, built with NiceGUI."""
