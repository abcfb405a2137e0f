"""Which bands of a stack are which date."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple, TypeAlias

from layermill.errors import OptionError
from layermill.gis.raster.image import Raster

#: How many evenly spaced dates a stack holds, or the dates, in a list or parted by commas.
DatesLike: TypeAlias = int | str | Sequence[str | date]

FEWEST_DATES = 3

_YEAR = r"(?<!\d)((?:19|20)\d\d)"
_DAY = re.compile(_YEAR + r"[-_.]?([01]\d)[-_.]?([0-3]\d)(?!\d)")
_MOMENT = re.compile(_YEAR + r"-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+")
_DAY_OF_YEAR = re.compile(r"(?:(?<![a-z])A|doy)" + _YEAR + r"([0-3]\d\d)(?!\d)", re.IGNORECASE)
_MONTH = re.compile(_YEAR + r"[-_]([01]\d)(?!\d)")
_STEP = re.compile(r"(?<![a-z0-9])t(\d{1,3})(?![a-z0-9])", re.IGNORECASE)


class Date(NamedTuple):
    """One date of a series: its day number or step, what to call it, and the positions of its bands."""

    time: float
    label: str
    positions: list[int]


def find_dates(raster: Raster, stated: DatesLike | None) -> list[Date]:
    """Tell the dates of a time series from the names of its bands or files.

    Parameters
    ----------
    raster : Raster
        The stack.
    stated : int, str, list or None
        The user's `dates`, for a stack whose bands come date by date.

    Returns
    -------
    list of Date
        In order of time, each with the same variables in the same order. It is empty if this is no series.
        Bands that are in none, such as heights, do not vary with time.
    """
    if stated is not None:
        return _stated_dates(stated, len(raster.bands))
    found = defaultdict(list)
    for position, band in enumerate(raster.bands):
        paths = raster.select([position]).sources[0].paths[:1]
        names = [band.name, *(name for path in paths for name in (path.name, path.parent.name))]
        if dated := next(filter(None, map(_read_date, names)), None):
            found[dated[:2]].append((dated[2], position))
    kinds = {when: _kind([variable for variable, _ in bands]) for when, bands in found.items()}
    if len(kinds) < FEWEST_DATES:
        return []
    ((commonest, _),) = Counter(kinds.values()).most_common(1)
    series = {when: found[when] for when in sorted(found) if kinds[when] == commonest}
    if len(series) < FEWEST_DATES:
        return []
    order = [variable for variable, _ in next(iter(series.values()))]
    return [Date(*when, _in_order(bands, order)) for when, bands in series.items()]


def undated(name: str) -> str:
    """Return a band's name without its date."""
    return dated[2] if (dated := _read_date(name)) else name


def _kind(variables: list[str]) -> int | str:
    """Dates are alike if they have as many bands. A lone band must also be named alike: it may be a DEM."""
    return len(variables) if len(variables) > 1 else re.sub(r"\d|^S2[A-D]", "", variables[0])


def _in_order(bands: list[tuple[str, int]], order: list[str]) -> list[int]:
    by_name = dict(bands)
    are_named = len(by_name) == len(order) and by_name.keys() == set(order)
    return [by_name[variable] for variable in order] if are_named else [position for _, position in bands]


def _read_date(name: str) -> tuple[float, str, str] | None:
    """Return the time in a name, its label, and the rest of the name."""
    for pattern in (_MOMENT, _DAY, _DAY_OF_YEAR, _MONTH, _STEP):
        if not (found := pattern.search(name)):
            continue
        rest = (name[: found.start()] + name[found.end() :]).strip("_-. ")
        first, *others = map(int, found.groups())
        if pattern is _STEP:
            return first, f"t{first:02}", rest
        with suppress(ValueError):
            if pattern is _MOMENT:  # several scenes of one day
                return (
                    (datetime.fromisoformat(found[0]) - datetime.min) / timedelta(days=1) + 1,
                    found[0],
                    rest,
                )
            if pattern is _DAY_OF_YEAR:
                day = date(first, 1, 1).toordinal() + others[0] - 1
            else:
                day = date(first, others[0], others[1] if pattern is _DAY else 15).toordinal()
            return day, date.fromordinal(day).isoformat(), rest
    return None


def _stated_dates(stated: DatesLike, band_count: int) -> list[Date]:
    if str(stated).isdigit():
        names = [f"t{step}" for step in range(1, min(int(str(stated)), band_count + 1) + 1)]
    else:
        names = stated.split(",") if isinstance(stated, str) else list(map(str, stated))  # type: ignore[arg-type]
    dated = list(filter(None, map(_read_date, names)))
    times = {time for time, _, _ in dated}
    if len(times) < max(len(names), FEWEST_DATES) or band_count % len(times):
        raise OptionError(
            f"`dates` must be a number of dates, or different dates such as 2021-05-03: "
            f"at least {FEWEST_DATES}, which share the {band_count} bands equally."
        )
    size = band_count // len(dated)
    return sorted(Date(*each[:2], list(range(at * size, (at + 1) * size))) for at, each in enumerate(dated))
