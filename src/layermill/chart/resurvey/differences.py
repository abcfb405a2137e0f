"""Where a survey says what a chart does not allow for. Both are on one sheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import geopandas as gpd
import numpy as np
import shapely
from scipy.spatial import cKDTree

from layermill.chart.audit.surface_tests import surface_tests
from layermill.chart.resurvey.fliers import spike_heights
from layermill.chart.source.features import Features, concat_layers, layer, shapes_of
from layermill.chart.source.geometry import (
    POLYGONS,
    as_complex,
    as_xy,
    connected_groups,
    first_of_each,
    make_valid,
    polygon_at,
)
from layermill.gis.parallel.pool import meanwhile, parallel_calls

KINDS = ("shoaler", "deeper", "flier")

#: "Much deeper" than a charted sounding is by more than both of these, beyond the survey's uncertainty.
#: Between soundings it is twice that, since a chart leaves deeps out on purpose.
MUCH_DEEPER_M = 1.0
MUCH_DEEPER_SHARE = 0.1

#: Few ships draw more than this, so a shoal that is deeper is less grave.
DEEP_DRAUGHT_M = 15.0

#: Differing soundings in adjacent squares of this side are one finding.
PATCH_MM = 3.0

_LABEL_REACH_MM = 2.0
_SPECIAL_ORDER = (0.25, 0.0075)  # a and b of IHO S-44's allowed uncertainty, sqrt(a**2 + (b * depth)**2)


@dataclass(frozen=True)
class Resurvey:
    """A survey laid over a chart."""

    chart: Features
    survey: Features

    @cached_property
    def tolerance(self) -> np.ndarray:
        """Each sounding's own uncertainty, or else that of a survey of IHO special order."""
        fixed, share = _SPECIAL_ORDER
        usual = np.hypot(fixed, share * self.survey.depth)
        own = self.survey.uncertainty
        return usual if own is None else np.where(own > 0, own, usual)

    @cached_property
    def limits(self) -> np.ndarray:
        """The least and greatest depth of the chart's area at each sounding, or NaN outside all."""
        areas = self.chart.areas.sort_values("min_depth")
        limits = np.vstack([areas[["min_depth", "max_depth"]].to_numpy(float), [np.nan, np.nan]])
        return limits[polygon_at(shapes_of(areas), self.survey.xy)].T

    @cached_property
    def is_charted(self) -> np.ndarray:
        """Which soundings lie in the chart's water."""
        return ~np.isnan(self.limits[0])

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self.survey.xy, balanced_tree=False, compact_nodes=False)

    @cached_property
    def _from_above(self) -> tuple[np.ndarray, np.ndarray]:
        """The depth that the chart suggests at each sounding, and whether it allows for none so shoal."""
        least = self.limits[0]
        at_most = self.survey.depth + self.tolerance
        tests = surface_tests(self.chart, self.survey.xy, at_most, least)
        is_shoaler = self.is_charted & (tests.fails_triangle | (at_most < least))
        dangers = self.chart.dangers.sort_values("depth").dropna(subset="depth")
        dangers = dangers[shapely.get_dimensions(shapes_of(dangers)) == POLYGONS]
        within = polygon_at(make_valid(shapes_of(dangers)), self.survey.xy[is_shoaler])
        is_shoaler[is_shoaler] = at_most[is_shoaler] < np.append(dangers["depth"], np.inf)[within]
        return np.fmax(tests.suggested, least), is_shoaler

    def shoaler(self) -> gpd.GeoDataFrame:
        """Find soundings shoaler than their depth area, or than all three charted depths around them."""
        charted, is_shoaler = self._from_above
        at = np.flatnonzero(is_shoaler)
        depth = self.survey.depth[at]
        # Metres lost matter most where there were few to begin with.
        share_lost = (charted[at] - depth) / np.maximum(charted[at], 2)
        severity = share_lost * (DEEP_DRAUGHT_M / np.maximum(depth, DEEP_DRAUGHT_M)) ** 2
        return self._patches(at, charted[at], depth, severity)

    def deeper(self) -> gpd.GeoDataFrame:
        """Find soundings much deeper than all charted depths around them, and disproved charted ones."""
        depth = self.survey.depth
        much = np.maximum(MUCH_DEEPER_M, MUCH_DEEPER_SHARE * depth)
        at_least = depth - self.tolerance - much
        pairs = meanwhile(self._beneath_charted_soundings)
        upside_down = self.chart.map_depths(np.negative)
        most = np.nan_to_num(self.limits[1], nan=np.inf)
        is_deeper = surface_tests(upside_down, self.survey.xy, much - at_least, -most).fails_triangle
        suggested = self._from_above[0]
        is_deeper &= self.is_charted
        # A chart at this scale would leave out a deep that lies beside water as shoal as it says.
        agreeing = cKDTree(self.survey.xy[at_least <= suggested], balanced_tree=False, compact_nodes=False)
        apart_mm, _ = agreeing.query(self.survey.xy[is_deeper], distance_upper_bound=_LABEL_REACH_MM)
        is_deeper[is_deeper] = np.isinf(apart_mm)
        charted = np.where(is_deeper, suggested, np.nan)
        for shown, beneath in pairs():
            if at_least[beneath] > self.chart.depth[shown]:
                charted[beneath] = self.chart.depth[shown]
        at = np.flatnonzero(~np.isnan(charted))
        gain = depth[at] - charted[at]
        return self._patches(at, charted[at], -gain, gain / np.maximum(charted[at], 2))

    def _beneath_charted_soundings(self) -> list[tuple[int, int]]:
        """Pair each charted sounding that the survey surrounds with the survey's shoalest near it."""
        pairs = []
        for shown, near in enumerate(self._tree.query_ball_point(self.chart.xy, _LABEL_REACH_MM)):
            around = (
                shapely.convex_hull(shapely.linestrings(self.survey.xy[near + near[:1]])) if near else None
            )
            if shapely.intersects_xy(around, *self.chart.xy[shown]):
                pairs.append((shown, near[self.survey.depth[near].argmin()]))
        return pairs

    @cached_property
    def spikes(self) -> np.ndarray:
        """How far each flier stands off its neighbours; see `spike_heights`."""
        return spike_heights(self._tree, self.survey.depth, self.tolerance)

    def fliers(self) -> gpd.GeoDataFrame:
        """Find lone spikes, shoal or deep."""
        at = np.flatnonzero(self.spikes)
        return self._rows(at, self._from_above[0][at], np.abs(self.spikes[at]), 1)

    def _patches(
        self, at: np.ndarray, charted: np.ndarray, priority: np.ndarray, severity: np.ndarray
    ) -> gpd.GeoDataFrame:
        """Let the sounding that is first by `priority` stand for each patch of the soundings `at`."""
        squares, square = np.unique(as_complex(np.floor(self.survey.xy[at] / PATCH_MM)), return_inverse=True)
        touching = cKDTree(as_xy(squares)).query_pairs(1.5, output_type="ndarray")
        patch = connected_groups(len(squares), *touching.T)[square]
        order = np.argsort(priority, kind="stable")
        first = order[first_of_each(patch[order])]
        return self._rows(at[first], charted[first], severity[first], np.unique(patch, return_counts=True)[1])

    def _rows(
        self, at: np.ndarray, charted: np.ndarray, severity: np.ndarray, count: object
    ) -> gpd.GeoDataFrame:
        depth = self.survey.depth[at]
        return layer(
            shapely.points(self.survey.xy[at]),
            depth=depth,
            charted_depth=np.round(charted, 2),
            difference_m=np.round(charted - depth, 2),
            uncertainty_m=np.round(self.tolerance[at], 2),
            soundings=count,
            severity=np.round(severity, 3),
            sounding=at,
        )


def differences(resurveys: Sequence[Resurvey]) -> gpd.GeoDataFrame:
    """List all findings, by `kind` and then by `rank`. A shoal that may be a flier is listed as both."""
    found = []
    for resurvey in resurveys:
        shoaler, spikes = parallel_calls(resurvey.shoaler, partial(getattr, resurvey, "spikes"))
        for kind, rows in zip(KINDS, (shoaler, resurvey.deeper(), resurvey.fliers()), strict=True):
            is_flier = spikes[rows.pop("sounding").to_numpy(int)] != 0
            rows = rows.assign(kind=kind, possible_flier=is_flier)
            found.append(rows[~(is_flier & (kind == "deeper") & (rows["soundings"] == 1))])
    rows = concat_layers(found)
    rows = rows.iloc[np.lexsort([-rows["severity"], rows["kind"].map(KINDS.index)])].reset_index(drop=True)
    rows["rank"] = rows.groupby("kind").cumcount() + 1
    rows["detail"] = _details(rows)
    return rows[["kind", "rank", *rows.columns.drop(["kind", "rank"])]]


def conflicts(sources: Sequence[Features]) -> gpd.GeoDataFrame:
    """Find where a survey contradicts a chart among the sources, each place with its `detail`."""
    charts = [source for source in sources if len(source.areas)]
    surveys = [source for source in sources if source.areas.empty and len(source.depth)]
    pairs = [Resurvey(chart, survey) for chart in charts for survey in surveys]
    pairs = [pair for pair in pairs if pair.is_charted.any()]
    if not pairs:
        return layer(detail=[])
    rows = concat_layers([found for pair in pairs for found in (pair.shoaler(), pair.deeper())])
    return layer(shapes_of(rows), detail=[f"{detail}; the shoaler is charted" for detail in _details(rows)])


def _details(rows: gpd.GeoDataFrame) -> list[str]:
    return [
        f"the survey has {depth:.1f} m"
        + ("" if np.isnan(charted) else f" where the chart has {charted:.1f} m")
        for depth, charted in zip(rows["depth"], rows["charted_depth"], strict=True)
    ]
