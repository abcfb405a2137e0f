"""From seabed to chart: contours, then soundings, then both together, and last the vetoes."""

from dataclasses import replace

import numpy as np
import shapely

from layermill.chart.contours.channels import reopen_channels
from layermill.chart.contours.covers import Covers, draw_covers
from layermill.chart.contours.depth_areas import Areas, assemble
from layermill.chart.contours.generalisation import Pen
from layermill.chart.contours.locks import Locks
from layermill.chart.joint.actions import Policy, negotiate
from layermill.chart.joint.bends import Contours
from layermill.chart.soundings.candidates import Setting, Soundings, faces_of
from layermill.chart.soundings.repair import settle
from layermill.chart.soundings.selection import SHOAL_SPACING_MM, Selection
from layermill.chart.source.depths import SAME_M, band_of_sounding, charted
from layermill.chart.source.features import Features, layer, shapes_of
from layermill.chart.source.geometry import containing, linework, united
from layermill.chart.source.seabed import Seabed
from layermill.gis.parallel.runner import Runner

ASSURANCE = 0.95

_SPARED_MM = 0.15
_ATTEMPTS = 4


class Draft:
    """A chart in the making. It starts with safe contours and the soundings that must be shown."""

    def __init__(self, seabed: Seabed, locks: Locks, runner: Runner, redrawn: int = 0) -> None:
        """When it is `redrawn`, the pen differs a little and lines are snapped, which removes slivers."""
        self.snapped = redrawn > 0
        self.seabed, self.locks, self.soundings = seabed, locks, Soundings.of(seabed)
        self.forced = np.flatnonzero(np.isin(self.soundings.source, [*locks.soundings, *seabed.silted]))
        pen, budget = _first_pen(seabed).coarser(0.1 * redrawn), _vertex_budget(seabed)
        for _ in range(_ATTEMPTS):
            self._draw(pen, runner)
            if (excess := shapely.get_num_coordinates(self.setting.lines).sum() / budget) <= 1:
                break
            pen = pen.coarser(min(0.3 + 6 * np.log(excess), 4))

    def _draw(self, pen: Pen, runner: Runner) -> None:
        covers = draw_covers(self.seabed, pen, runner)
        reopen_channels(covers, self.seabed.water)
        self.locks.impose(covers)
        spared = self.forced
        for attempt in range(2 * len(self.seabed.levels)):
            kept = np.append(shapely.points(self.soundings.xy[spared]), self.locks.lines)
            self.areas = assemble(self.seabed, covers, kept, pen.smallest_deep_mm2, snapped=self.snapped)
            # A sounding that must be shown may not end up in a shoaler band than its own.
            if not len(swallowed := np.setdiff1d(self._locate(), spared if attempt else ())):
                break
            _spare(self.soundings, swallowed, covers)
            spared = np.union1d(spared, swallowed)

    def _locate(self) -> np.ndarray:
        """Look up every sounding's area. Returns those that should be shown, but would contradict it."""
        face = faces_of(self.soundings, self.areas)
        self.setting = Setting.of(self.soundings, self.areas, face)
        wanted = np.union1d(self.forced, least_depths(self.soundings, self.areas, face, self.setting))
        self.required = np.union1d(self.forced, wanted[self.setting.agrees[wanted]])
        return wanted[~self.setting.agrees[wanted]]

    def base_selection(self, spacing_mm: float = SHOAL_SPACING_MM) -> Selection:
        selection = settle(self.setting, self.required, self.setting.shoalest(self.required, spacing_mm))
        selection.add_best()
        return selection

    def editable_contours(self) -> Contours:
        """The contours, fixed only near the water's edge, a locked line or a required sounding."""
        spots = shapely.buffer(shapely.points(self.soundings.xy[self.required]), 0.01, quad_segs=1)
        return Contours(self.setting.lines, linework([self.seabed.water, *self.locks.lines, *spots]))

    def select(self, policy: Policy | None, assurance: float, runner: Runner) -> np.ndarray:
        """Select soundings. Whatever `policy` does, they are settled against the vetoes afterwards."""
        runner.report("Selecting soundings", 0.0)
        selection = self.base_selection()
        if policy is not None:
            runner.report("Selecting soundings", 0.3)
            contours = self.editable_contours()
            chosen = negotiate(selection, self.required, contours, policy)
            del selection
            if not contours.alive.all():
                self.areas = self.areas.without_vertices(contours.xy[~contours.alive])
                self._locate()
            selection = settle(self.setting, self.required, chosen)
        runner.report("Selecting soundings", 0.7)
        selection.add_best()
        selection.assure(assurance)
        selection.fill_blanks()
        return selection.chosen

    def also_showing(self, chosen: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """A settled selection that also has these soundings, given by their positions in the seabed."""
        self.required = np.union1d(self.required, np.flatnonzero(np.isin(self.soundings.source, sources)))
        return settle(self.setting, self.required, chosen).chosen

    def features(self, chosen: np.ndarray) -> Features:
        """The chart, on the sheet."""
        source, (lines, depth) = self.seabed.features, self.areas.contours
        shown = source.with_soundings(np.sort(self.soundings.source[chosen]))
        return replace(
            shown,
            depth=charted(shown.depth),
            contours=layer(lines, depth=depth),
            areas=layer(self.areas.faces, min_depth=self.areas.min_depth, max_depth=self.areas.max_depth),
            dangers=source.dangers.assign(depth=charted(source.dangers["depth"])),
            crs=self.seabed.sheet.crs,
            scale=self.seabed.sheet.scale,
        )


def _first_pen(seabed: Seabed) -> Pen:
    """The less a chart is reduced, the finer the pen. A dense survey's noisy contours get the coarsest."""
    source = seabed.features
    if source.contours.empty and len(source.depth) > 2 * seabed.water.area:
        return Pen(vertex_mm2=2.2, kink_mm2=3.0, smallest_deep_mm2=16.0, closing_mm=1.2)
    reduction = seabed.sheet.scale / source.scale if source.scale and len(source.contours) else np.inf
    share = float(np.clip(reduction / 5.3, 0.45, 1)) ** 2
    return Pen(Pen.vertex_mm2 * share, Pen.kink_mm2 * share)


def _vertex_budget(seabed: Seabed) -> float:
    """Vertices fall in step with the scale, down to a quarter of the source's."""
    source = seabed.features
    if not source.scale or source.contours.empty:
        return np.inf
    share = max(0.25, (source.scale / seabed.sheet.scale) ** 1.55)
    return max(500, share * shapely.get_num_coordinates(shapes_of(source.contours)).sum())


def least_depths(soundings: Soundings, areas: Areas, face: np.ndarray, setting: Setting) -> np.ndarray:
    """Each closed shoal's least sounding, unless a danger there is as shoal. Of equals, a legible one."""
    levels, dangers = soundings.seabed.levels, soundings.seabed.features.dangers.dropna(subset="depth")
    least = np.full(len(areas.faces) + 1, np.inf)
    np.minimum.at(least, face, soundings.depth)
    rivals = np.flatnonzero((soundings.depth == least[face]) & (face >= 0))
    rivals = rivals[np.lexsort([~setting.legible(rivals), ~setting.agrees[rivals], soundings.depth[rivals]])]
    danger_face = containing(
        areas.faces, shapely.get_coordinates(shapely.point_on_surface(shapes_of(dangers)))
    )
    required = np.empty(0, int)
    for band in range(min(areas.band.max(), len(levels))):
        shoal = np.append(areas.shoals(band), -1)
        shown = np.full(len(shoal), np.inf)
        np.minimum.at(shown, shoal[danger_face], charted(dangers["depth"]))
        np.minimum.at(shown, shoal[face[required]], soundings.depth[required])
        found, first = np.unique(shoal[face[rivals]], return_index=True)
        depth = soundings.depth[rivals[first]]
        needed = (found >= 0) & (depth < shown[found] - SAME_M) & (depth < levels[band] + SAME_M)
        required = np.append(required, rivals[first[needed]])
    return required


def _spare(soundings: Soundings, points: np.ndarray, covers: Covers) -> None:
    """Open a notch in the shoaler bands to each point, so that it lies in its own."""
    bands = band_of_sounding(soundings.depth[points], soundings.seabed.levels)
    for band in np.unique(bands):
        shoaler, places = united(covers.drawn[:band]), shapely.points(soundings.xy[points[bands == band]])
        places = places[shapely.intersects(shoaler, places)]
        notches = shapely.shortest_line(linework(shoaler), places)
        covers.clear(united(shapely.buffer(notches, _SPARED_MM, quad_segs=2)), band)
        if band < len(covers.drawn):
            discs = shapely.buffer(places, _SPARED_MM, quad_segs=2)
            covers.drawn[band] = united([covers.drawn[band], *discs])
