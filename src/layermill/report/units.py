"""Headings for results without a CRS, whose lengths and areas are not in metres."""

import re
from collections.abc import Mapping
from typing import Any

_SYMBOLS = {"pixels": "px", "map units": "units"}
_METRES = re.compile(r"(?<=[_ (])m(?=[2²]?\)?$)")


def heading_in(units: str | None, heading: str) -> str:
    """Respell a heading such as ``area_m2`` or ``Length (m)`` for a grid's `units`.

    Examples
    --------
    >>> heading_in("pixels", "area_m2"), heading_in("metres", "area_m2")
    ('area_px2', 'area_m2')
    """
    return _METRES.sub(_SYMBOLS[units], heading) if units in _SYMBOLS else heading


def in_own_units(summary: Any, units: str | None = None) -> Any:
    """Respell all the headings of a summary for the `units` that it, or a part of it, states."""
    if isinstance(summary, list):
        return _with_one_heading([in_own_units(part, units) for part in summary], summary)
    if not isinstance(summary, Mapping):
        return summary
    stated = summary.get("units")
    units = stated if isinstance(stated, str) else units
    return {heading_in(units, str(key)): in_own_units(value, units) for key, value in summary.items()}


def _with_one_heading(rows: list[Any], stated: list[Any]) -> list[Any]:
    """A table whose rows are in several units has them in a column, and in no heading."""
    if (
        not all(isinstance(row, Mapping) for row in stated)
        or len({str(row.get("units")) for row in stated}) < 2
    ):
        return rows
    return [{_METRES.sub("units", str(key)): value for key, value in row.items()} for row in stated]
