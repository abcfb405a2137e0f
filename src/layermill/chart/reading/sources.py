"""Which reader a source needs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any, TypeAlias

import geopandas as gpd
import numpy as np

from layermill.chart.reading.cells import read_cell
from layermill.chart.reading.conventions import Stated
from layermill.chart.reading.datums import on_one_datum
from layermill.chart.reading.exchange_sets import Cell, Unusable, find_cells, pass_over_others
from layermill.chart.reading.layers import read_layers
from layermill.chart.reading.surveys import read_array, read_survey_raster, read_survey_table
from layermill.chart.source.features import Features
from layermill.errors import InputError, OptionError
from layermill.gis.files import PathLike, existing
from layermill.gis.notes import note, pass_over
from layermill.gis.parallel.remote import without_cause
from layermill.gis.parallel.runner import Runner
from layermill.gis.vector.reader import VECTOR_SUFFIXES
from layermill.gis.vector.tables import TABLE_SUFFIXES, is_table

SourceLike: TypeAlias = (
    PathLike | Cell | Unusable | np.ndarray | gpd.GeoDataFrame | Mapping[str, gpd.GeoDataFrame]
)
Sources: TypeAlias = SourceLike | Sequence[SourceLike]


def as_list(sources: Sources | None) -> list[SourceLike]:
    """Return no source, one, or several, as a list."""
    if sources is None:
        return []
    return list(sources) if isinstance(sources, list | tuple) else [sources]


def read_sources(sources: Sources, stated: Stated, shifts: Sequence[float], runner: Runner) -> list[Features]:
    """Read one `Features` for each cell, survey or file of layers, all on one datum."""
    return [part for group in read_grouped(sources, stated, shifts, runner) for part in group]


def read_grouped(
    sources: Sources, stated: Stated, shifts: Sequence[float], runner: Runner
) -> list[list[Features]]:
    """As `read_sources`, with a list for each source.

    A chart that lacked a source could hide its shoals. So one bad file stops the run, and all are named.
    """
    if not (listed := as_list(sources)):
        raise OptionError("Name at least one source.")
    pieces = [pieces_of(source) for source in listed]
    every = [piece for own in pieces for piece in own]
    outcomes = (runner if len(every) > 1 else runner.local).map(partial(_tried, stated), every, "Reading")
    read = list(outcomes)
    refuse_all([outcome for outcome in read if isinstance(outcome, InputError)], len(every))
    parts = (outcome for outcome in read if not isinstance(outcome, InputError))
    name_unused_files(listed, pieces)
    grouped = [[part for _ in own for part in next(parts)] for own in pieces]
    shifted = iter(on_one_datum(grouped, shifts))
    return [[next(shifted) for _ in group] for group in grouped]


def name_unused_files(sources: Sequence[SourceLike], pieces: Sequence[Sequence[SourceLike]]) -> None:
    """Name what lies beside the cells in a folder or zip, since it may be a survey."""
    used = {
        piece.file if isinstance(piece, Cell) else piece
        for own in pieces
        for piece in own
        if isinstance(piece, Cell | Path)
    }
    for source, own in zip(sources, pieces, strict=True):
        if isinstance(source, str | os.PathLike) and isinstance(own[0], Cell):
            pass_over_others(Path(source).absolute(), used)


def note_readings(parts: Iterable[Features]) -> None:
    """Tell in the summary how each source's depths were read, and what was assumed."""
    for part in parts:
        row = reading_facts(part)
        note("depths_read", **row)
        pass_over(f"layers of {row['source']}", part.reading.left_out, "their names are not known")


def reading_facts(part: Features) -> dict[str, Any]:
    """Return the field, unit, sign and datum that a source was read with."""
    reading = part.reading
    is_datum_assumed = reading.datum is None and not reading.shift_m
    return {
        "source": PurePath(part.name).name,
        "field": reading.field,
        "unit": reading.unit,
        "positive": reading.positive,
        "datum": reading.datum or "chart datum",
        "datum_shift_m": reading.shift_m,
        "assumed": [*reading.assumed, *["datum"] * is_datum_assumed],
    }


def refuse_all(errors: Sequence[InputError], count: int) -> None:
    """Raise the errors of some of `count` sources as one."""
    if len(errors) == 1:
        raise errors[0]
    if errors:
        lines = "".join(f"\n  {error}" for error in errors)
        raise InputError(f"{len(errors)} of {count} sources cannot be used, so nothing is charted:{lines}")


def pieces_of(source: SourceLike) -> Sequence[SourceLike]:
    """The cells of a source that has any, or else the source. Paths are full, for a worker's sake."""
    if not isinstance(source, str | os.PathLike):
        return [source]
    try:
        return find_cells(path := existing(source).absolute()) or [path]
    except InputError as error:
        return [Unusable(Path(source).absolute(), str(error))]


def _tried(stated: Stated, piece: SourceLike) -> list[Features] | InputError:
    """Read a source, and return any error in place of raising it, so that all can be named."""
    try:
        return _read(piece, stated)
    except InputError as error:
        return without_cause(error)


def _read(source: SourceLike, stated: Stated) -> list[Features]:
    if isinstance(source, Unusable):
        raise InputError(source.fault)
    if isinstance(source, Cell):
        return [read_cell(source)]
    if isinstance(source, np.ndarray):
        return [read_array(source, stated)]
    if not isinstance(source, str | os.PathLike):
        return [read_layers(source, stated)]
    path = Path(source)
    suffix = path.suffix.lower()
    if suffix in VECTOR_SUFFIXES:
        return [read_layers(path, stated)]
    if path.is_dir():
        raise InputError(f"{path}: holds no S-57 cell (.000). Name other sources file by file.")
    if suffix in (".bag", ".h5", ".hdf5"):
        from layermill.chart.reading.hdf import read_hdf

        return read_hdf(path, stated)
    return [read_survey_table(path, stated) if _is_survey_text(path) else read_survey_raster(path, stated)]


def _is_survey_text(path: Path) -> bool:
    """A table, also under a surveyor's suffix. GDAL would read it as a grid, by rules of its own."""
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    return is_table(path) or bool(
        suffixes & {*TABLE_SUFFIXES, ".dat", ".pts"} and not suffixes & {".tif", ".tiff"}
    )
