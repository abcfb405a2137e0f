"""What `layermill water` says at its end."""

from collections.abc import Iterator

from layermill.cli.briefs import words
from layermill.cli.briefs.words import Summary, area, counted, length, percent


def run(summary: Summary) -> Iterator[str]:
    units = summary["units"]
    waterways = length(summary["waterway_length_m"], units)
    bodies = counted(summary["water_bodies"], "water body", "water bodies")
    wetland = f"{area(summary['wetland_area_m2'], units)} of" if summary["wetland_area_m2"] else "no"
    extent = area(summary["water_area_m2"], units)
    yield f"Found {waterways} of waterways, {bodies} ({extent}) and {wetland} wetland."
    if not summary["reliable"]:
        yield "The sheet has no blue, and the result is probably mostly wrong. Trace it with `prompts`."
    elif not summary["waterways"] and not summary["water_bodies"]:
        yield "If the sheet does show water, mark it with `prompts`."
    else:
        yield f"Of the streams and shores, {percent(summary['doubt'])} is in doubt."
    if summary["places_to_check"]:
        places = counted(summary["places_to_check"], "place")
        yield f"Look at the {places} to check, in a GeoPackage's layer places_to_check or in the report."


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
    found, right = percent(summary["recall"]), percent(summary["precision"])
    yield f"The IoU is {words.score(summary['iou'])} on {counted(summary['sheets'], 'sheet')}."
    yield f"Of the true water {found} is found, and of the result {right} is right."
    found, right = percent(summary["stream_completeness"]), percent(summary["stream_correctness"])
    yield f"By the length of streams, {found} is found and {right} is right."
    if summary["invented_pixels"]:
        yield f"On sheets without water, it marks {counted(summary['invented_pixels'], 'pixel')}."


def change(summary: Summary) -> Iterator[str]:
    units = summary["units"]
    tolerance = f"Shifts up to {length(summary['tolerance_m'], units)} are ignored."
    if summary["aligned"]:
        yield f"Aligned the two dates to within about {length(summary['residual_m'], units)}. {tolerance}"
    else:
        yield f"Compared the two dates where they lie, without aligning them. {tolerance}"
    for row in summary["changes"]:
        if row["length_m"] or row["area_m2"]:
            extent = f"{length(row['length_m'], units)} of waterways, {area(row['area_m2'], units)}"
            yield f"  {row['change']}: {extent}"
    yield "Look at what vanished or appeared on both dates, since water that was missed also shows as change."
