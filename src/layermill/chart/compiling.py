"""Drafting and auditing a chart until it passes."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from layermill.chart.contours.locks import Locks
from layermill.chart.joint.actions import Policy
from layermill.chart.joint.draft import Draft
from layermill.chart.results import Audit, Chart
from layermill.chart.source.features import Features, shapes_of
from layermill.chart.source.geometry import POLYGONS, make_valid
from layermill.chart.source.overlay import explode
from layermill.chart.source.seabed import Seabed
from layermill.errors import LayermillError
from layermill.gis.files import Provenance
from layermill.gis.parallel.runner import Runner

log = logging.getLogger(__name__)

_DRAFTS = 3
_AUDITS_PER_DRAFT = 4


def compile_chart(
    seabed: Seabed,
    provenance: Provenance,
    runner: Runner,
    locks: Locks,
    policy: Policy,
    assurance: float,
    *,
    smooth: bool = False,
) -> Chart:
    """Make drafts until one passes its audit. Lines that nearly coincide can cross once they are rounded."""
    for attempt in range(_DRAFTS):
        draft = Draft(seabed, locks, runner, attempt, smooth=smooth)
        chart = _audited(draft, draft.select(policy, assurance, runner), provenance, runner)
        if chart.audit.passed:
            return chart
        log.info("A draft fails its audit: %s.", chart.audit.faults)
    first = chart.findings.iloc[0]
    raise LayermillError(
        f"{seabed.features.name}: the chart fails its audit, so none is written: {chart.audit.faults}. Near "
        f"{first.geometry.centroid.x:.8g}, {first.geometry.centroid.y:.8g}, {first.detail}."
    )


def _audited(draft: Draft, chosen: np.ndarray, provenance: Provenance, runner: Runner) -> Chart:
    """Audit a draft. A triangulation can go two ways, so soundings are added until the audit's passes."""
    for _ in range(_AUDITS_PER_DRAFT):
        runner.report("Auditing", 0.0)
        features = _with_valid_areas(draft.features(chosen).map_coordinates(draft.seabed.sheet.to_ground))
        audited = Audit.of(features, draft.source, provenance)
        tests = audited.comparison.tests
        failing = np.flatnonzero(tests.fails_triangle | tests.fails_edge)
        if not len(failing):
            break
        chosen = draft.also_showing(chosen, failing)
    return Chart(features, audited, provenance, runner.jobs)


def _with_valid_areas(features: Features) -> Features:
    """In degrees, a long side runs a little differently, and may cross a vertex that lay beside it."""
    frames = {name: getattr(features, name) for name in ("areas", "land", "unsurveyed")}
    repaired: dict[str, Any] = {
        name: explode(frame, make_valid(shapes_of(frame)), POLYGONS) for name, frame in frames.items()
    }
    return replace(features, **repaired)
