"""Reading and writing vector layers and tables, and their QGIS styles."""
