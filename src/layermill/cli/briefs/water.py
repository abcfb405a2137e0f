"""What `layermill water` says at its end."""

from collections.abc import Iterator

from layermill.cli.briefs import words
from layermill.cli.briefs.words import Summary, a_few, area, counted, length, percent


def run(summary: Summary) -> Iterator[str]:
    units = summary["units"]
    waterways = length(summary["waterway_length_m"], units)
    lakes = counted(summary["lakes"], "lake")
    wetland = f"{area(summary['wetland_area_m2'], units)} of" if summary["wetland_area_m2"] else "no"
    extent = area(summary["water_area_m2"], units)
    yield f"Found {waterways} of waterways, {lakes} and {wetland} wetland. All the water covers {extent}."
    if not summary["reliable"]:
        yield "The result is not reliable, as the warning says."
    elif not summary["waterways"] and not summary["water_bodies"]:
        yield "If the sheet does show water, mark it with `prompts`."
    else:
        yield f"Of the streams and shores, {percent(summary['doubt'])} is in doubt."
    if summary["places_to_check"]:
        places = counted(summary["places_to_check"], "place")
        yield f"A GeoPackage or `report` shows {places} to check, worst first."


def batch(rows: list[Summary]) -> Iterator[str]:
    if unreliable := [row["source"] for row in rows if not row["reliable"]]:
        yield f"These are not reliable, as their warnings say: {a_few(unreliable)}."


def label(summary: Summary) -> Iterator[str]:
    yield f"Cut {counted(summary['tiles'], 'tile')} from {counted(summary['sheets'], 'sheet')}."
    yield "The masks are model-labelled. Correct a few of them before you give the folder to water train."


def train(summary: Summary) -> Iterator[str]:
    iou = summary["iou"]
    start = "the shipped network" if "shipped" in iou else "colour alone"
    before = words.score(iou.get("shipped", iou.get("prompt_alone")))
    tiles = summary.get("scored_on", "held-out tiles")
    after = words.score(iou["model"])
    yield f"Trained a water model. Its IoU on {tiles} is {after}, against {before} for {start}."
    yield "Try it on a sheet that it has not seen, with `model`."


def score(summary: Summary) -> Iterator[str]:
    if summary["iou"] is None:
        yield "Neither the result nor the truth has any water."
        return
    yield f"The IoU is {words.score(summary['iou'])} on {counted(summary['sheets'], 'sheet')}."
    yield from _found_and_right("By area", summary["recall"], summary["precision"])
    yield from _found_and_right("By length", summary["stream_completeness"], summary["stream_correctness"])
    if summary["invented_pixels"]:
        yield f"On sheets without water, it marks {counted(summary['invented_pixels'], 'pixel')}."


def change(summary: Summary) -> Iterator[str]:
    units = summary["units"]
    tolerance = f"Shifts up to {length(summary['tolerance_m'], units)} are ignored."
    if summary["aligned"]:
        yield f"Aligned the two dates to within about {length(summary['residual_m'], units)}. {tolerance}"
    else:
        yield f"Compared the two dates where they lie, without aligning them. {tolerance}"
    changes = [row for row in summary["changes"] if row["length_m"] or row["area_m2"]]
    for row in changes:
        waterways, extent = length(row["length_m"], units), area(row["area_m2"], units)
        yield f"  {row['change']}: {waterways} of waterways, {extent}"
    if {"vanished", "appeared"} & {row["change"] for row in changes}:
        yield "Look at each change on both dates, since water that was missed also shows as change."
    else:
        yield "No water vanished or appeared."


def _found_and_right(measure: str, found: float | None, right: float | None) -> Iterator[str]:
    parts = [f"{percent(found)} of the true water is found"] if found is not None else []
    parts += [f"{percent(right)} of the result is right"] if right is not None else []
    if parts:
        yield f"{measure}, {', and '.join(parts)}."
