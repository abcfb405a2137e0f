"""GeoParquet, which holds one layer a file."""

from collections.abc import Mapping
from pathlib import Path

import geopandas as gpd
import pandas as pd

from layermill.errors import InputError, one_line, require_extra
from layermill.gis.files import Provenance, check_output, writing


def read_geoparquet(path: Path) -> gpd.GeoDataFrame:
    """Read a file's features."""
    require_extra("pyarrow", "parquet", f"{path}: GeoParquet")
    try:
        return gpd.read_parquet(path)
    except (ValueError, OSError) as error:
        raise InputError(f"{path}: is not whole GeoParquet ({one_line(error)}). Export it again.") from error


def write_geoparquet(
    path: Path, layers: Mapping[str, list[pd.DataFrame]], provenance: Provenance, *, overwrite: bool
) -> None:
    """Write a result's first layer to `path`, and each other one beside it as ``NAME.LAYER.parquet``.

    Parameters
    ----------
    path : Path
        The main file.
    layers : mapping
        Each layer's features, in batches.
    provenance : Provenance
        The call to record in each file.
    overwrite : bool
        Whether existing files may be replaced.
    """
    require_extra("pyarrow", "parquet", f"{path}: GeoParquet")
    files = [path, *(path.with_suffix(f".{name}{path.suffix}") for name in list(layers)[1:])]
    for file in files:
        check_output(file, overwrite=overwrite, inputs=provenance.inputs)
    with writing(path, provenance, overwrite=overwrite) as draft:
        for file, batches in zip(files, layers.values(), strict=True):
            frame = pd.concat(batches, ignore_index=True)
            frame.attrs = provenance.tags()
            frame.to_parquet(draft.with_name(file.name), index=False)
