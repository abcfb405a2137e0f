"""S-57 cells and S-102 surveys as layers, drawn as a chart is."""

from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.chart.loading import load_sources
from layermill.chart.render import qgis
from layermill.chart.render.labels import texts
from layermill.chart.source.features import Features
from layermill.gis.parallel.runner import Runner
from layermill.workbench.layers.vector_files import VectorLayer


def cell_layers(path: Path, reading: dict[str, Any]) -> list[VectorLayer]:
    """Read everything that a chart would, from the bottom of the map up. Looking needs no common datum."""
    options: Any = {"datum_shift": 0, **reading}
    (parts,) = load_sources(path, options, Runner())

    def joined(name: str) -> gpd.GeoDataFrame:
        frames = [(_soundings(part) if name == "soundings" else getattr(part, name)) for part in parts]
        placed = [
            frame.set_crs(part.crs).to_crs(parts[0].crs) for frame, part in zip(frames, parts, strict=True)
        ]
        return pd.concat(placed, ignore_index=True)

    plain = qgis.plain_styles(None)
    areas = joined("areas")
    layers = [VectorLayer(path, "depth_areas", areas, qgis.depth_area_style(areas["min_depth"].to_numpy()))]
    layers += [
        VectorLayer(path, name, joined(name), plain[name]) for name in ("unsurveyed", "land", "contours")
    ]
    for name in ("others", "structures", "dangers"):
        objects = qgis.object_layer(joined(name), None)
        layers.append(VectorLayer(path, name, objects.features, objects.style))
    return [*layers, VectorLayer(path, "soundings", joined("soundings"), plain["soundings"])]


def _soundings(part: Features) -> gpd.GeoDataFrame:
    fields = {"depth": part.depth, "label": np.array(texts(part.depth), object)}
    return gpd.GeoDataFrame(fields, geometry=shapely.points(part.xy))
