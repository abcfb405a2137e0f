"""Which buildings are new, demolished or altered between two aligned dates.

Ground is compared, not single buildings, so that a row drawn once as one and once as three is unchanged.
"""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.special import expit
from shapely.affinity import translate

from layermill.buildings.polygons.footprints import Footprints
from layermill.buildings.polygons.overlaps import Overlaps, overlaps
from layermill.buildings.register.dates import LOCAL_OFFSET_M, Date
from layermill.buildings.register.evidence import absence, edge_correlation, is_hidden, presence
from layermill.gis.georef.ground import areas_m2
from layermill.gis.parallel.runner import Runner

_MIN_SHARED = 0.35  # the share of a building that the other date must cover, for it to be there too
_ALTERED_SHARE = 0.2
_ALTERED_M2 = 12.0
#: A change is reported from this probability, and is ``uncertain`` below it.
MIN_CONFIDENCE = 0.5
#: Between two images less is asked, as the pictures must also differ.
MIN_PICTURED_CONFIDENCE = 0.35
_LEAST_ABSENCE = 0.01  # below this the network sees the building, though it drew no outline
_ENCLOSED_SHARE = 0.7
#: A part that differs is more often drawn differently than a whole building is, so it counts for less.
_PART_EXPONENT = 2
_LEAST_DOUBT = 0.2  # below this, a part that differs is not even uncertain
_CORRELATION_SPREAD = 0.05
_SAME_PICTURE_CORRELATION = 0.6
_OUTPUT_FIELDS = (
    "change",
    "confidence",
    "area_m2",
    "before_id",
    "after_id",
    "reason",
    "fid",
    "geom",
    "geometry",
)
_NO_PARTNER = -1


def changed_features(earlier: Date, later: Date, tolerance_m: float, runner: Runner) -> gpd.GeoDataFrame:
    """Say what became of each building.

    Parameters
    ----------
    earlier, later : Date
        The dates, as `align_dates` gives them.
    tolerance_m : float
        How far outlines may differ without counting as altered.
    runner : Runner
        Gives the threads.

    Returns
    -------
    GeoDataFrame
        In the earlier date's CRS: each earlier building with its own fields, and then those that only the
        later date has. An altered building has its later outline.
    """
    before, after, shared_m2 = overlaps(earlier.shapes, later.shapes, runner)
    by_after = np.argsort(after, kind="stable")
    reverse = after[by_after], before[by_after], shared_m2[by_after]
    lost = _losses(earlier, later, (before, after, shared_m2), tolerance_m, may_hide=True)
    gained = _losses(later, earlier, reverse, tolerance_m, may_hide=False)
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
    return gpd.GeoDataFrame(table, geometry=gpd.GeoSeries(_multipolygons(shapes), crs=crs))


def _losses(own: Date, other: Date, pairs: Overlaps, tolerance_m: float, *, may_hide: bool) -> pd.DataFrame:
    """Tabulate what the other date lacks of each of one date's buildings.

    `observed` says that the other date covers its ground, and `absent` that it lacks the whole building.
    `confidence` is that of the loss, whole or part. `partner` is the other's building that overlaps it most.
    With `may_hide`, trees and shadow in the other date leave a loss `hidden`. `gone` says that the
    whole loss is probable enough to report.
    """
    shapes = own.shapes
    areas = shapely.area(shapes)
    building, neighbour, shared_m2 = pairs
    shared = np.bincount(building, shared_m2, len(shapes)) / areas
    observed = other.covers(shapes)
    encloses = np.zeros(len(shapes), bool)
    encloses[building[shared_m2 > _ENCLOSED_SHARE * shapely.area(other.shapes[neighbour])]] = True
    encloses &= np.bincount(building, minlength=len(shapes)) == 1  # a lone house with a large extension
    is_there = shared >= np.where(encloses, _MIN_SHARED / 2, _MIN_SHARED)
    absent = ~is_there
    absent[absent] = ~_is_displaced(shapes[absent], own, other)

    missing_parts = shapes.copy()
    partial = np.flatnonzero(observed & is_there & (shared < 1 - _ALTERED_SHARE))
    for at in partial:
        start, stop = np.searchsorted(building, [at, at + 1])
        remains = shapely.union_all(other.shapes[neighbour[start:stop]])
        missing_parts[at] = _missing_part(shapes[at], remains, tolerance_m)
    suspect = observed & absent
    smallest_loss_m2 = np.maximum(_ALTERED_M2, _ALTERED_SHARE * areas[partial])
    suspect[partial] = shapely.area(missing_parts[partial]) >= smallest_loss_m2
    confidence = np.zeros(len(shapes))
    confidence[suspect] = _loss_confidence(own, other, missing_parts[suspect])
    confidence[~absent] **= _PART_EXPONENT
    hidden = np.zeros(len(shapes), bool)
    if may_hide:
        hidden[suspect] = is_hidden(other, missing_parts[suspect])
    confidence[hidden] *= 0.9 * MIN_PICTURED_CONFIDENCE
    least = MIN_PICTURED_CONFIDENCE if own.source.view and other.source.view else MIN_CONFIDENCE
    is_gone = absent & (confidence >= least)

    partner = np.full(len(shapes), _NO_PARTNER)
    largest_last = np.argsort(shared_m2)
    partner[building[largest_last]] = neighbour[largest_last]
    partner[absent] = _NO_PARTNER
    return pd.DataFrame(
        {
            "observed": observed,
            "absent": absent,
            "confidence": confidence,
            "partner": partner,
            "hidden": hidden,
            "gone": is_gone,
        }
    )


def _is_displaced(shapes: np.ndarray, own: Date, other: Date) -> np.ndarray:
    """Tell which shapes have a like building close by in the other date, which nothing else accounts for."""
    shape, near = other.index.query(shapes, "dwithin", LOCAL_OFFSET_M)
    candidates = other.shapes[near]
    candidate, _, shared_m2 = overlaps(candidates, own.shapes)
    is_free = np.bincount(candidate, shared_m2, len(near)) < 0.5 * shapely.area(candidates)
    is_alike = np.abs(np.log2(shapely.area(candidates) / shapely.area(shapes[shape]))) < 1
    apart_m = shapely.distance(shapely.centroid(candidates), shapely.centroid(shapes[shape]))
    return np.isin(np.arange(len(shapes)), shape[is_free & is_alike & (apart_m < 2 * LOCAL_OFFSET_M)])


def _missing_part(shape: shapely.Geometry, remains: shapely.Geometry, tolerance_m: float) -> shapely.Geometry:
    """Return what `remains` leaves uncovered of a shape. One of like size may first slide towards it."""
    grown = remains.buffer(tolerance_m, join_style="mitre")
    parts = [shape - grown]
    if remains.area > (1 - _ALTERED_SHARE) * shape.area:
        offset = np.subtract(shape.centroid.coords[0], remains.centroid.coords[0])
        offset *= LOCAL_OFFSET_M / max(np.hypot(*offset), LOCAL_OFFSET_M)
        parts.append(shape - translate(grown, *offset))
    return min(parts, key=shapely.area)


def _loss_confidence(own: Date, other: Date, parts: np.ndarray) -> np.ndarray:
    """Return the probability that each part is building at one date and not at the other."""
    confidence = presence(own, parts) * absence(other, parts, listed=not own.source.detected)
    if own.source.view and other.source.view:
        # Where the two pictures are alike, it is the network that has wavered.
        correlations = np.array([edge_correlation(own, other, part) for part in parts])
        confidence *= expit((_SAME_PICTURE_CORRELATION - correlations) / _CORRELATION_SPREAD)
        confidence[correlations > _SAME_PICTURE_CORRELATION] = 0
    return confidence


def _fates(lost: pd.DataFrame, gained: pd.DataFrame) -> pd.DataFrame:
    """Classify the earlier buildings. One is altered if it lost a part, or its successor gained one."""
    growth = gained.groupby("partner")["confidence"].max().reindex(lost.index, fill_value=0)
    confidence = np.maximum(lost["confidence"], growth)
    conditions = {
        "unobserved": ~lost["observed"],
        "demolished": lost["gone"],
        "altered": confidence >= MIN_CONFIDENCE,
        "uncertain": confidence > np.where(lost["absent"], _LEAST_ABSENCE * ~lost["hidden"], _LEAST_DOUBT),
    }
    change = _first_that_holds(conditions)
    reasons = np.select(
        [lost["hidden"], lost["absent"]], ["trees or shadow", "not detected"], "perhaps altered"
    )
    reason = pd.Series(reasons, dtype="string").where(change == "uncertain")
    return pd.DataFrame({"change": change, "confidence": confidence, "reason": reason})


def _arrivals(gained: pd.DataFrame) -> pd.DataFrame:
    """Classify the later buildings that stand where the earlier date lists none."""
    only_later = gained[gained["absent"]]
    confidence = only_later["confidence"]
    conditions = {
        "unobserved": ~only_later["observed"],
        "new": only_later["gone"],
        "uncertain": confidence > 0,
    }
    change = _first_that_holds(conditions)
    reason = pd.Series("perhaps new", only_later.index, "string").where(change == "uncertain")
    return pd.DataFrame({"change": change, "confidence": confidence, "reason": reason})


def _first_that_holds(conditions: dict[str, pd.Series]) -> np.ndarray:
    return np.select(list(conditions.values()), list(conditions), "unchanged")


def _multipolygons(shapes: np.ndarray) -> np.ndarray:
    parts, shape = shapely.get_parts(shapes, return_index=True)
    solid = shapely.area(parts) > 0
    multipolygons = np.full(len(shapes), shapely.MultiPolygon())
    if solid.any():
        shapely.multipolygons(parts[solid], indices=shape[solid], out=multipolygons)
    return multipolygons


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
