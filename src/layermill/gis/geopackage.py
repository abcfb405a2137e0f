"""The one vector writer."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import pandas as pd
import pyogrio

from layermill.errors import one_line
from layermill.gis.files import PathLike, Provenance, writing
from layermill.gis.vectors import GDAL_ERRORS

_STYLE_TABLE = "layer_styles"


@dataclass(frozen=True)
class Layer:
    """Features to write. `style` is QML from `styles`; `kind` is an empty layer's geometry type."""

    features: gpd.GeoDataFrame
    style: str | None = None
    kind: str | None = None


def write_layers(
    path: PathLike, layers: Mapping[str, Layer], provenance: Provenance, *, overwrite: bool
) -> None:
    """Write a GeoPackage whose layers open styled in QGIS."""
    with writing(path, provenance, overwrite=overwrite) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        try:
            for name, layer in layers.items():
                pyogrio.write_dataframe(
                    layer.features,
                    draft,
                    layer=name,
                    driver="GPKG",
                    geometry_type=layer.kind,
                    dataset_options={"VERSION": "1.3"},
                    dataset_metadata=provenance.tags(),
                )
            if styles := [_style_row(name, layer.style) for name, layer in layers.items() if layer.style]:
                pyogrio.write_dataframe(pd.DataFrame(styles), draft, layer=_STYLE_TABLE, driver="GPKG")
        except GDAL_ERRORS as error:
            raise OSError(one_line(error)) from error


def _style_row(layer: str, style: str) -> dict[str, Any]:
    return {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": layer,
        "f_geometry_column": "geom",
        "styleName": layer,
        "styleQML": style,
        "styleSLD": "",
        "useAsDefault": True,
        "description": "",
        "owner": "",
        "ui": "",
        "update_time": "",
    }
