"""What `layermill buildings` says at its end."""

from collections.abc import Iterator

from layermill.cli.briefs import words
from layermill.cli.briefs.words import Summary, area, counted, length

_VERDICTS = ("new", "demolished", "altered", "unchanged")


def run(summary: Summary) -> Iterator[str]:
    cover = area(summary["area_m2"], summary["units"])
    yield f"Found {counted(summary['buildings'], 'building')}, with {cover} in all."
    if summary.get("warnings"):
        yield "The image may not suit the model, as the warning says, so check the whole result."
    elif summary["worth_a_look"]:
        yield f"The model is unsure of {summary['worth_a_look']:,}. Sort by confidence to see those first."
    yield "Buildings under trees may be missed, and those in dense rows joined."
    yield from _outside_parcels(summary)


def batch(rows: list[Summary]) -> Iterator[str]:
    """Add up images' buildings, or pairs' changes."""
    counts = ("buildings", "worth_a_look") if "buildings" in rows[0] else (*_VERDICTS, "uncertain")
    totals = (f"{sum(row[name] for row in rows):,} {name.replace('_', ' ')}" for name in counts)
    yield f"In all: {', '.join(totals)}."


def train(summary: Summary) -> Iterator[str]:
    yield f"Trained a building model for pixels of {summary['resolution_m']:.2g} m."
    if "validation" in summary:
        after, before = (words.score(summary[key]["iou"]) for key in ("validation", "validation_before"))
        yield f"Its IoU on held-out ground is {after}, against {before} before training."
    else:
        yield "No ground was held out, so its accuracy is not known."


def score(summary: Summary) -> Iterator[str]:
    if summary["f1"] is None:
        yield "Neither the result nor the truth has any building."
        return
    f1, iou = words.score(summary["f1"]), words.score(summary["iou"])
    yield f"The F1 by building is {f1}, and the IoU by area {iou}."
    true = counted(summary["matched"] + summary["missed"], "true building")
    yield f"It matches {summary['matched']:,} of {true}, and has {summary['extra']:,} that match none."


def change(summary: Summary) -> Iterator[str]:
    kinds = ", ".join(f"{summary[kind]:,} {kind}" for kind in (*_VERDICTS, "uncertain"))
    yield f"Buildings: {kinds}."
    if summary["shift_m"]:
        yield f"A shift of {length(summary['shift_m'], summary['units'])} between the dates was removed."
    if summary["unobserved"]:
        yield f"Only one date shows the ground of {counted(summary['unobserved'], 'building')}."
    if any(summary[kind] for kind in ("new", "demolished", "altered", "uncertain")):
        yield "Look at each change and each uncertain building. `report` shows them with pictures."
    yield from _outside_parcels(summary)


def _outside_parcels(summary: Summary) -> Iterator[str]:
    if outside := summary.get("outside_parcels"):
        yield f"No parcel holds {outside:,} of the buildings."
