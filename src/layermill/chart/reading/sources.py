"""Which reader a source needs."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

import geopandas as gpd
import numpy as np

from layermill.chart.features import Features
from layermill.chart.reading.cells import find_cells, read_cell
from layermill.chart.reading.conventions import Stated
from layermill.chart.reading.datums import on_one_datum
from layermill.chart.reading.layers import read_layers
from layermill.chart.reading.surveys import read_array, read_survey_raster, read_survey_table
from layermill.errors import InputError, OptionError
from layermill.gis.execution import Runner
from layermill.gis.files import PathLike, existing
from layermill.gis.tables import TABLE_SUFFIXES
from layermill.gis.vectors import VECTOR_SUFFIXES

SourceLike: TypeAlias = PathLike | np.ndarray | gpd.GeoDataFrame | Mapping[str, gpd.GeoDataFrame]
Sources: TypeAlias = SourceLike | Sequence[SourceLike]


def as_list(sources: Sources) -> list[SourceLike]:
    return list(sources) if isinstance(sources, list | tuple) else [sources]


def read_sources(sources: Sources, stated: Stated, shifts: Sequence[float], runner: Runner) -> list[Features]:
    """One `Features` for each cell, survey or file of layers, all on one datum."""
    if not (listed := as_list(sources)):
        raise OptionError("Name at least one source.")
    return on_one_datum(list(runner.map(partial(read_source, stated=stated), listed, "Reading")), shifts)


def read_source(source: SourceLike, stated: Stated) -> list[Features]:
    if isinstance(source, np.ndarray):
        return [read_array(source, stated)]
    if not isinstance(source, str | os.PathLike):
        return [read_layers(source, stated)]
    path = existing(source)
    suffix = path.suffix.lower()
    if cells := find_cells(path):
        return [read_cell(cell) for cell in cells]
    if suffix in VECTOR_SUFFIXES:
        return [read_layers(path, stated)]
    if path.is_dir():
        raise InputError(f"{path}: holds no S-57 cell (.000). Name other sources file by file.")
    if suffix in (".bag", ".h5", ".hdf5"):
        from layermill.chart.reading.hdf import read_hdf

        return read_hdf(path, stated)
    return [read_survey_table(path, stated) if _is_table(path) else read_survey_raster(path, stated)]


def _is_table(path: Path) -> bool:
    """Also a packed one, such as survey.csv.xz. GDAL would read it as a grid, by rules of its own."""
    return any(suffix.lower() in (*TABLE_SUFFIXES, ".dat", ".pts") for suffix in path.suffixes[-2:]) and (
        path.suffix.lower() not in (".tif", ".tiff")
    )
