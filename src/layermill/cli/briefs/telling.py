"""A whole brief: how the inputs were read, then the verb's own sentences or those of a batch."""

from collections.abc import Callable, Iterator
from importlib import import_module

from layermill.cli.briefs.words import Summary, a_few, counted, largest_first, percent

_MOST_SOURCES = 3


def brief(workflow: str, verb: str, summary: Summary) -> list[str]:
    """Put a summary in a few sentences.

    Parameters
    ----------
    workflow, verb : str
        The command's two words.
    summary : dict
        What `--json` prints, so with None for an undefined figure.

    Returns
    -------
    list of str
        The lines. They spell options as Python does, in backticks.
    """
    sentences = import_module(f"layermill.cli.briefs.{workflow}")
    own = _batch(summary, sentences.batch) if "results" in summary else getattr(sentences, verb)(summary)
    return [*_readings(summary), *own]


def _readings(summary: Summary) -> Iterator[str]:
    """What the result rests on, where no message has told of it yet."""
    depths = summary.get("depths_read", [])
    for row in depths[:_MOST_SOURCES]:
        field = f" ({row['field']})" if row["field"] else ""
        shift = f", shifted by {row['datum_shift_m']:g} m" if row["datum_shift_m"] else ""
        assumed = f" Assumed: {', '.join(row['assumed'])}." if row["assumed"] else ""
        reading = f"in {row['unit']}, positive {row['positive']}, from {row['datum']}{shift}"
        yield f"Read the depths of {row['source']}{field} {reading}.{assumed}"
    if others := depths[_MOST_SOURCES:]:
        assumed = a_few(sorted({what for row in others for what in row["assumed"]}))
        yield f"Read {counted(len(others), 'more source')}. Assumed there: {assumed}."
    for row in summary.get("control_points", [])[:_MOST_SOURCES]:
        if row["residual_rms_px"] is None:
            yield f"The control points of {row['file']} are too few to check each other."
        else:
            yield f"The control points of {row['file']} agree to about {row['residual_rms_px']:g} pixels."
    for row in summary.get("time_series", []):
        yield f"Read {counted(row['dates'], 'date')}, from {row['first']} to {row['last']}."
    for row in summary.get("second_date", []):
        across, down = row["moved_across_px"], row["moved_down_px"]
        if across or down:
            yield f"Moved the second date by {across:g} pixels across and {down:g} down."
    for row in summary.get("rules_applied", []):
        yield f"The rule '{row['rule']}' changed {counted(row['objects'], 'object')}."
    for row in summary.get("validation_is_of", []):
        yield f"The map that is validated is {row['map']}."


def _batch(summary: Summary, totals: Callable[[list[Summary]], Iterator[str]]) -> Iterator[str]:
    rows = summary["results"]
    yield f"Finished {len(rows) - summary['failed']:,} of {counted(len(rows), 'file')}."
    if finished := [row for row in rows if not row["error"]]:
        yield from totals(finished)
    if doubtful := largest_first(rows, "doubt"):
        named = a_few(f"{row['source']} ({percent(row['doubt'])})" for row in doubtful)
        yield f"Look first at those with the most doubt: {named}."
