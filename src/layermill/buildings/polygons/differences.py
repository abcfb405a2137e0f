"""Which buildings are new, demolished or altered between two aligned dates.

Ground is compared, not single buildings, so that a row drawn once as one and once as three is unchanged.
"""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.buildings.polygons.dates import Date, edge_correlation
from layermill.buildings.polygons.footprints import Footprints
from layermill.buildings.polygons.metrics import overlaps
from layermill.gis.georef.ground import areas_m2

_MIN_SHARED = 0.25  # the share of a building that the other date must cover, for it to be there too
_ALTERED_SHARE = 0.2
_ALTERED_M2 = 12.0
_MIN_CONFIDENCE = 0.5
_SAME_PICTURE_CORRELATION = 0.6
_OUTPUT_FIELDS = ("change", "confidence", "area_m2", "before_id", "after_id", "fid", "geom", "geometry")
_NO_PARTNER = -1


def changed_features(earlier: Date, later: Date, tolerance_m: float) -> gpd.GeoDataFrame:
    """Say what became of each building.

    Parameters
    ----------
    earlier, later : Date
        The dates, as `align_dates` gives them.
    tolerance_m : float
        How far outlines may differ without counting as altered.

    Returns
    -------
    GeoDataFrame
        In the earlier date's CRS: each earlier building with its own fields, and then those that only the
        later date has. An altered building has its later outline.
    """
    lost = _losses(earlier, later, tolerance_m)
    gained = _losses(later, earlier, tolerance_m)
    fates = _fates(lost, gained)
    arrivals = _arrivals(gained)

    crs = earlier.source.crs
    later_shapes = earlier.frame.out_of(later.shapes, crs)
    shapes = earlier.source.shapes.copy()
    successors = gained.groupby("partner").indices
    for altered in successors.keys() & set(np.flatnonzero(fates["change"] == "altered")):
        shapes[altered] = shapely.union_all(later_shapes[successors[altered]])
    shapes = np.concatenate([shapes, later_shapes[arrivals.index]])

    old_rows = _own_fields(earlier.source).join(fates).assign(before_id=earlier.source.features.index)
    new_rows = arrivals.assign(after_id=later.source.features.index[arrivals.index])
    table = pd.concat([_nullable(old_rows), _nullable(new_rows)], ignore_index=True)
    table["area_m2"] = areas_m2(shapes, crs)
    no_change = table["change"].isin(["unchanged", "unobserved"])
    table["confidence"] = table["confidence"].round(3).mask(no_change)
    return gpd.GeoDataFrame(
        table, geometry=gpd.GeoSeries([_multipolygon(shape) for shape in shapes], crs=crs)
    )


def _losses(own: Date, other: Date, tolerance_m: float) -> pd.DataFrame:
    """Tabulate what the other date lacks of each of one date's buildings.

    `observed` says that the other date covers its ground, and `absent` that it lacks the whole building.
    `confidence` is that of the loss, whole or part. `partner` is the other's building that overlaps it most.
    """
    shapes = own.shapes
    areas = shapely.area(shapes)
    building, neighbour, shared_m2 = overlaps(shapes, other.shapes)
    shared = np.bincount(building, shared_m2, len(shapes)) / areas
    observed = other.covers(shapes)
    absent = shared < _MIN_SHARED

    missing_parts = shapes.copy()
    partial = np.flatnonzero(observed & ~absent & (shared < 1 - _ALTERED_SHARE))
    for at in partial:
        start, stop = np.searchsorted(building, [at, at + 1])
        remains = shapely.union_all(other.shapes[neighbour[start:stop]])
        missing_parts[at] = shapes[at] - remains.buffer(tolerance_m, join_style="mitre")
    suspect = observed & absent
    smallest_loss_m2 = np.maximum(_ALTERED_M2, _ALTERED_SHARE * areas[partial])
    suspect[partial] = shapely.area(missing_parts[partial]) >= smallest_loss_m2
    confidence = np.zeros(len(shapes))
    confidence[suspect] = _loss_confidence(own, other, missing_parts[suspect])

    partner = np.full(len(shapes), _NO_PARTNER)
    largest_last = np.argsort(shared_m2)
    partner[building[largest_last]] = neighbour[largest_last]
    partner[absent] = _NO_PARTNER
    return pd.DataFrame(
        {"observed": observed, "absent": absent, "confidence": confidence, "partner": partner}
    )


def _loss_confidence(own: Date, other: Date, parts: np.ndarray) -> np.ndarray:
    """Return how much more probable a building is, in each part, at one date than at the other."""
    confidence = own.probability(parts, listed=True) - other.probability(parts, listed=False)
    for at in np.flatnonzero(confidence >= _MIN_CONFIDENCE):
        if edge_correlation(own, other, parts[at]) >= _SAME_PICTURE_CORRELATION:
            confidence[at] = 0  # the network wavered where the pictures are the same
    return confidence


def _fates(lost: pd.DataFrame, gained: pd.DataFrame) -> pd.DataFrame:
    """Classify the earlier buildings. One is altered if it lost a part, or its successor gained one."""
    growth = gained.groupby("partner")["confidence"].max().reindex(lost.index, fill_value=0)
    confidence = np.maximum(lost["confidence"], growth)
    conditions = {
        "unobserved": ~lost["observed"],
        "demolished": lost["absent"] & (lost["confidence"] >= _MIN_CONFIDENCE),
        "altered": confidence >= _MIN_CONFIDENCE,
    }
    return pd.DataFrame({"change": _first_that_holds(conditions), "confidence": confidence})


def _arrivals(gained: pd.DataFrame) -> pd.DataFrame:
    """Classify the later buildings that stand where the earlier date lists none."""
    only_later = gained[gained["absent"]]
    conditions = {"unobserved": ~only_later["observed"], "new": only_later["confidence"] >= _MIN_CONFIDENCE}
    return pd.DataFrame({"change": _first_that_holds(conditions), "confidence": only_later["confidence"]})


def _first_that_holds(conditions: dict[str, pd.Series]) -> np.ndarray:
    return np.select(list(conditions.values()), list(conditions), "unchanged")


def _multipolygon(shape: shapely.Geometry) -> shapely.MultiPolygon:
    return shapely.MultiPolygon([part for part in shapely.get_parts(shape) if part.area])


def _nullable(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table whose integers stay exact, and whose booleans stay so, beside rows that lack them."""
    nullable = {"i": "Int64", "b": "boolean"}
    return table.astype(
        {name: nullable[dtype.kind] for name, dtype in table.dtypes.items() if dtype.kind in nullable}
    )


def _own_fields(footprints: Footprints) -> pd.DataFrame:
    """Return a layer's attributes. Those whose names the output needs for itself become `before_NAME`."""
    features = footprints.features
    table = pd.DataFrame(features.drop(columns=features.geometry.name)).reset_index(drop=True)
    return table.rename(
        columns=lambda name: f"before_{name}" if str(name).lower() in _OUTPUT_FIELDS else name
    )
