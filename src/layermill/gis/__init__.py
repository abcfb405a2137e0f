"""The geospatial core that all workflows share.

Imports run one way: raster > ops > vector > georef > parallel > the modules of this folder.
"""
