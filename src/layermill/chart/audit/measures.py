"""How true and how legible a chart is. None of these is a veto."""

from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from layermill.chart.audit.comparison import TOLERANCE_MM, Comparison, findings
from layermill.chart.render import labels
from layermill.chart.source.depths import TOLERANCE_M
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import dissolve, linework, segments_of, union
from layermill.gis.parallel.pool import parallel_map

FEATURE_POINT_MM = 3.0
STATION_SPACING_MM = 15.0
BEND_REACH_MM = 4.0
STRAIGHT_REACH_MM = 3.0

_SAMPLE = 2000


def accuracy(comparison: Comparison) -> dict[str, float]:
    """From source depths z and the depths h that the chart's triangulation suggests there.

    Assurance is the share with h <= z, representativeness 1 - sum|z - h| / sum|z|, and shoal bias the mean
    of max(z - h, 0).
    """
    tested = ~np.isnan(comparison.tests.suggested)
    depth = comparison.seabed.features.depth[tested]
    spare = depth - comparison.tests.suggested[tested]
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "assurance": float((spare >= -TOLERANCE_M).sum() / tested.sum()),
            "representativeness": float(1 - np.abs(spare).sum() / np.abs(depth).sum()),
            "shoal_bias_m": float(np.maximum(spare, 0).sum() / tested.sum()),
            "untested_soundings": int((~tested).sum()),
        }


def explain_shortfall(comparison: Comparison, asked: float, reached: float) -> str:
    """Say in words why a chart falls short of an assurance, from a sample of the unassured soundings."""
    source = comparison.seabed.features
    chart = comparison.chart
    unassured = np.flatnonzero(comparison.tests.suggested > source.depth + TOLERANCE_M)
    sample = unassured[:: len(unassured) // _SAMPLE + 1]
    inks = labels.outlines_of(source.xy[sample], comparison.seabed.depth[sample])
    on_line = shapely.intersects(linework([*shapes_of(chart.contours), *shapes_of(chart.land)]), inks)
    touching, _ = shapely.STRtree(labels.outlines_of(chart.xy, chart.depth)).query(inks, "intersects")
    on_label = np.isin(np.arange(len(inks)), touching) & ~on_line
    return (
        f"The assurance is {reached:.1%}, short of the {asked:.1%} asked for. Of the soundings that are "
        f"shoaler than the chart suggests, {on_line.mean():.0%} would print on a contour or the coast, and "
        f"{on_label.mean():.0%} on another sounding. The depth areas are safe for all of them. A larger "
        "scale or fewer levels would leave more room."
    )


def deepened_length_cm(comparison: Comparison) -> float:
    """The length of contour that runs inside what the source has as shoaler than it."""
    contours = comparison.chart.contours
    stated = comparison.seabed.stated_areas
    length_mm = 0.0
    for depth in np.unique(contours["depth"]) if len(comparison.deepened.polygons) else ():
        shoal = union([comparison.seabed.land, *shapes_of(stated[stated["min_depth"] < depth - TOLERANCE_M])])
        length_mm += (
            linework(shapes_of(contours[contours["depth"] == depth])) & shoal.buffer(-TOLERANCE_MM)
        ).length
    return length_mm / 10


def water_shoaled(comparison: Comparison) -> float:
    """The share of the source's water that is charted in a shoaler band than it could be."""
    source = comparison.seabed.features.areas
    least = comparison.chart.areas["min_depth"].to_numpy()
    levels = np.unique([*least, *comparison.seabed.levels])
    due = levels[np.maximum(np.searchsorted(levels, source["min_depth"].to_numpy() + TOLERANCE_M) - 1, 0)]
    faces = comparison.faces
    is_safe = not len(comparison.deepened.polygons) and len(comparison.seabed.stated_areas) > 0

    def kept(depth: float) -> float:
        own = shapes_of(source)[due == depth]
        as_deep = least > depth - TOLERANCE_M
        if depth < 0:
            return shapely.area(own).sum()
        if is_safe:
            as_deep &= least < depth + TOLERANCE_M  # none of the deeper ones reaches in here
        return shapely.intersection(*parallel_map(dissolve, [own, faces[as_deep]])).area

    return max(0.0, float(1 - sum(parallel_map(kept, np.unique(due))) / source.area.sum()))


class Legibility:
    """Where labels overlap or are cut by a contour, and how well soundings serve the contours."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.shown = np.flatnonzero(comparison.surveyed)
        self.depth = comparison.chart.depth[self.shown]
        self.inks = labels.outlines_of(comparison.chart.xy[self.shown], self.depth)
        dangers = comparison.chart.dangers
        dangers = dangers[(dangers.geom_type == "Point") & dangers["depth"].notna()]
        danger_xy = shapely.get_coordinates(shapes_of(dangers))
        within = shapely.intersects_xy(comparison.seabed.water, *danger_xy.T)
        # The depth of a danger is a label too, though no contour can cut it: it is printed over them.
        self.label_xy = np.vstack([comparison.chart.xy[self.shown], danger_xy[within]])
        self.label_depth = np.append(self.depth, dangers["depth"].to_numpy(float)[within])
        every_ink = labels.outlines_of(self.label_xy, self.label_depth)
        one, other = shapely.STRtree(every_ink).query(every_ink, "intersects")
        self.overlapping = np.isin(np.arange(len(every_ink)), one[one != other])
        self.cut = shapely.intersects(linework(shapes_of(comparison.chart.contours)), self.inks)

    def findings(self) -> dict[str, gpd.GeoDataFrame]:
        """Return the places where labels are hard to read, by kind."""
        places = shapely.points(self.comparison.chart.xy[self.shown])
        return {
            "label_overlap": findings(
                shapely.points(self.label_xy[self.overlapping]),
                "the label of {:g} m overlaps another",
                self.label_depth[self.overlapping],
            ),
            "label_cut": findings(
                places[self.cut], "a contour cuts the label of {:g} m", self.depth[self.cut]
            ),
        }

    def coordination(self) -> float:
        """The share of stations along the contours that have a clear, agreeing sounding beside them.

        Stations are the Douglas-Peucker points at 3 mm, and one every 15 mm along the straight runs between.
        """
        comparison = self.comparison
        lines = shapes_of(comparison.chart.contours)
        corners = shapely.get_coordinates(
            outline := shapely.simplify(lines, FEATURE_POINT_MM, preserve_topology=False)
        )
        runs, line = segments_of(outline)
        counts = (np.hypot(*(runs[:, 1] - runs[:, 0]).T) // STATION_SPACING_MM).astype(int)
        between = [
            np.linspace(run[0], run[1], count + 2)[1:-1]
            for run, count in zip(runs[counts > 0], counts[counts > 0], strict=True)
        ]
        straights = shapely.points(np.vstack([corners[:0], *between]))
        straights = shapely.get_point(shapely.shortest_line(lines[np.repeat(line, counts)], straights), 0)
        stations = np.concatenate([shapely.points(np.unique(corners, axis=0)), straights])
        reach = np.repeat(
            [BEND_REACH_MM, STRAIGHT_REACH_MM], [len(stations) - len(straights), len(straights)]
        )
        inside = shapely.dwithin(comparison.seabed.water, stations, TOLERANCE_MM)
        least, most = (
            comparison.limit(name, comparison.shown_face[self.shown]) for name in ("min_depth", "max_depth")
        )
        serving = self.inks[
            ~self.cut & ~(self.depth < least + TOLERANCE_M) & ~(self.depth > most + TOLERANCE_M)
        ]
        served = np.unique(shapely.STRtree(serving).query(stations[inside], "dwithin", reach[inside])[0])
        return len(served) / int(inside.sum()) if inside.any() else np.nan


def contour_vertices(contours: gpd.GeoDataFrame, water: Any) -> int:
    """Those within the bounds of the source's water, since a chart may reach far beyond its source."""
    xy = shapely.get_coordinates(shapes_of(contours))
    left, bottom, right, top = water.bounds
    return int(((xy >= (left - 1, bottom - 1)) & (xy <= (right + 1, top + 1))).all(axis=1).sum())
