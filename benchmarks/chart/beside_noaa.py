"""Our Maui and Annapolis at 1:80,000 beside NOAA's: what theirs shows that a ship could hit, and ours lacks.

python -m benchmarks.chart.beside_noaa

It also draws both charts of each pair, for a look at full zoom.
"""

import numpy as np
import pandas as pd
import shapely

from benchmarks.measuring import data, scratch, target
from layermill import chart
from layermill.chart.figures import picture
from layermill.chart.render.drawing import extent
from layermill.chart.source.features import Features, shapes_of
from layermill.chart.source.geometry import inner_points, parts_of, union

PAIRS = {"Maui": ("US5HA24M", "US4HA23M"), "Annapolis": ("US5MD1MC", "US4MD81M")}
REACH_MM = 1.0  # two charts of different dates may put one object this far apart


def obstacles(features: Features) -> pd.DataFrame:
    """List what stands, floats or lies in the water, and each sounding, with its depth if it has one."""
    aids = features.others[features.others["s57_class"].str.match("BOY|BCN|BRIDGE")]
    land = parts_of(shapes_of(features.land))
    return pd.concat(
        [
            *(
                objects.reindex(columns=["s57_class", "depth", "geometry"])
                for objects in (features.dangers, features.structures, aids)
            ),
            pd.DataFrame({"s57_class": "LNDARE", "geometry": land}),
            pd.DataFrame(
                {"s57_class": "SOUNDG", "depth": features.depth, "geometry": shapely.points(features.xy)}
            ),
        ],
        ignore_index=True,
    )


def lacking(theirs: Features, ours: Features, within: shapely.Geometry) -> pd.DataFrame:
    """Return their obstacles near which we show nothing as shoal: no object, sounding or depth area."""
    wanted = obstacles(theirs)
    wanted = wanted[shapely.intersects_xy(within, *inner_points(shapes_of(wanted)).T)]
    shown = obstacles(ours)
    shapes = np.concatenate([shapes_of(shown), shapes_of(ours.areas)])
    depth = np.append(shown["depth"].astype(float).fillna(-np.inf), ours.areas["min_depth"])
    is_area = np.arange(len(shapes)) >= len(shown)
    one, near = shapely.STRtree(shapes).query(shapes_of(wanted), "dwithin", REACH_MM)
    is_sounding = (wanted["s57_class"] == "SOUNDG").to_numpy()[one]
    as_shoal = depth[near] <= wanted["depth"].astype(float).fillna(0).to_numpy()[one]
    return wanted[~np.isin(np.arange(len(wanted)), one[as_shoal & (is_sounding | ~is_area[near])])]


def compare(place: str, source: str, published: str) -> None:
    cell = data("chart/enc", source)
    ours = chart.run(cell, scale=80_000).audit.comparison
    theirs = chart.audit(data("chart/enc", published), source=cell, scale=80_000).comparison
    covered = union([ours.seabed.water, ours.seabed.land])
    missing = lacking(theirs.chart, ours.chart, covered)
    unsourced = lacking(theirs.chart, ours.seabed.features, covered)
    for row in missing.itertuples():
        x, y = ours.seabed.sheet.to_ground(inner_points(row.geometry))[0]
        reason = "not in our source" if row.Index in unsourced.index else "IN OUR SOURCE"
        print(f"  {row.s57_class} {row.depth:g} m at {x:.5f}, {y:.5f}: {reason}")
    target(f"{place}: on NOAA's chart and not on ours", len(missing))
    target(f"{place}: of those, in our source", len(missing.index.difference(unsourced.index)), at_most=0)
    for name, drawn in (("ours", ours), ("noaa", theirs)):
        path = scratch(f"{place.lower()}-{name}.png")
        picture(drawn.chart, bounds=extent(ours.chart)).savefig(path, dpi=300)
        print(" ", path)


if __name__ == "__main__":
    for place, cells in PAIRS.items():
        compare(place, *cells)
