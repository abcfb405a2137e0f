"""Numbers as a person would say them."""

from collections.abc import Iterable, Sequence
from typing import Any

from layermill.errors import listing

Summary = dict[str, Any]

_MOST_NAMED = 5


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Put a number before its noun.

    Examples
    --------
    >>> counted(1, "lake"), counted(1200, "class", "classes")
    ('1 lake', '1,200 classes')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float | None) -> str:
    """Give a share in whole percent, without rounding it to none or all.

    Examples
    --------
    >>> percent(0.874), percent(0.002), percent(0.998), percent(1)
    ('87%', 'under 1%', 'over 99%', '100%')
    """
    if share is None:
        return "an unknown share"
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def with_interval(share: float | None, interval: Sequence[float | None] | None) -> str:
    """Give a share with its 95% interval, if it has one."""
    low, high = interval or (None, None)
    if low is None or high is None:
        return percent(share)
    return f"{percent(share)} (95% interval {100 * low:.0f} to {high:.0%})"


def score(value: float | None) -> str:
    """Give a score from 0 to 1."""
    return "undefined" if value is None else f"{value:.2f}"


def length(amount: float, units: str) -> str:
    """Give a length in a summary's `units`."""
    if units != "metres":
        return f"{_rounded(amount)} {units}"
    return f"{_rounded(amount / 1000)} km" if amount >= 1000 else f"{_rounded(amount)} m"


def area(amount: float, units: str) -> str:
    """Give an area in a summary's `units`.

    Examples
    --------
    >>> area(25_300, "metres"), area(12_345.6, "pixels")
    ('2.53 ha', '12,346 square pixels')
    """
    if units != "metres":
        return f"{_rounded(amount)} square {units}"
    if amount >= 1e6:
        return f"{_rounded(amount / 1e6)} sq km"
    return f"{_rounded(amount / 1e4)} ha" if amount >= 1e4 else f"{_rounded(amount)} sq m"


def a_few(phrases: Iterable[object]) -> str:
    """List the first few, and count the rest."""
    every = list(phrases)
    return listing(every, _MOST_NAMED + (len(every) == _MOST_NAMED + 1))  # one more is as short to name


def largest_first(rows: Iterable[Summary], key: str) -> list[Summary]:
    """Sort rows by a figure, and leave out those where it is 0 or unknown."""
    return sorted((row for row in rows if row[key]), key=lambda row: -row[key])


def _rounded(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else f"{round(amount, 2):.3g}"
