"""What a run tells of its inputs: how they were read, and what was passed over.

Readers call `note` and `pass_over`. Each verb collects what they say, and its result's summary shows it.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from layermill.errors import listing

log = logging.getLogger(__name__)

_notes: ContextVar[dict[str, Any] | None] = ContextVar("notes", default=None)


@contextmanager
def collecting_notes() -> Iterator[None]:
    """Collect the notes of this thread. A verb that another verb calls adds to the outer one's."""
    token = _notes.set(current_notes())
    try:
        yield
    finally:
        _notes.reset(token)


def current_notes() -> dict[str, Any]:
    """Return the notes of the verb that is running. Later notes appear in the same mapping."""
    notes = _notes.get()
    return {} if notes is None else notes


def note(topic: str, **facts: Any) -> bool:
    """Add a row to a table of the summary.

    Parameters
    ----------
    topic : str
        The table's key in the summary, such as ``'control_points'``.
    **facts
        The row. Files go by their names alone.

    Returns
    -------
    bool
        Whether the row is new. Inputs may be opened several times, and are told of once.
    """
    rows = current_notes().setdefault(topic, [])
    is_new = facts not in rows
    if is_new:
        rows.append(facts)
    return is_new


def pass_over(what: str, names: Iterable[object], reason: str, *, warn: bool = True) -> None:
    """Count and name parts of the input that are not used, in the summary and in a message.

    Parameters
    ----------
    what : str
        Their kind, in the plural, such as ``'files'`` or ``'features of labels.gpkg'``.
    names : iterable
        One name or number for each. With none, nothing is said.
    reason : str
        Why, such as ``'not a photo'``.
    warn : bool
        False if leaving them out is what the user expects.
    """
    named = [str(name) for name in names]
    if named and note("passed_over", what=what, count=len(named), reason=reason, names=listing(named)):
        level = logging.WARNING if warn else logging.INFO
        log.log(level, "Passed over %s (%d, %s): %s.", what, len(named), reason, listing(named))
