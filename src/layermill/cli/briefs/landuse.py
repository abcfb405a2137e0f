"""What `layermill landuse` says at its end."""

from collections.abc import Iterator

from layermill.cli.briefs.words import Summary, a_few, area, counted, largest_first, percent, with_interval

_SHARES = {"producers_accuracy": "of it is found", "users_accuracy": "of what is mapped as it is right"}


def segment(summary: Summary) -> Iterator[str]:
    for level in summary["levels"]:
        objects = counted(level["objects"], "object")
        yield f"Cut {objects} at scale {level['scale']:.4g}, averaging {level['mean_pixels']:,.0f} pixels."
    yield "Look at the outlines over the image. If an object spans two things, give a smaller `scale`."


def scales(summary: Summary) -> Iterator[str]:
    yield f"The estimated scale is {summary['estimate']:.4g}."
    if summary["candidates"]:
        peaks = ", ".join(f"{row['scale']:.4g}" for row in summary["candidates"])
        yield f"The candidate scales are {peaks}. Compare their objects with the image before you choose."


def features(summary: Summary) -> Iterator[str]:
    yield f"Measured {counted(summary['features'], 'feature')} of {counted(summary['objects'], 'object')}."


def train(summary: Summary) -> Iterator[str]:
    classes = counted(len(summary["validation"]["classes"]), "class", "classes")
    yield f"Trained a model of {classes} by the method {summary['method']}."
    yield from _validation(summary["validation"])


def run(summary: Summary) -> Iterator[str]:
    rows = largest_first(summary["areas"], "area_m2")
    whole = area(sum(row["area_m2"] for row in rows), summary["units"])
    shares = a_few(f"{row['class']} ({percent(row['share'])})" for row in rows)
    yield f"Mapped {whole} in {counted(len(rows), 'class', 'classes')}: {shares}."
    yield from _validation(summary["validation"])


def sample(summary: Summary) -> Iterator[str]:
    strata = counted(len(summary["strata"]), "class", "classes")
    yield f"Drew {counted(summary['points'], 'random point')} in {strata}."
    yield "Fill in each point's class from the best evidence, then give the file to landuse score as `truth`."


def score(summary: Summary) -> Iterator[str]:
    accuracy = with_interval(summary["overall_accuracy"], summary["interval_95"])
    yield f"Against the {summary['basis']}, the map's overall accuracy is {accuracy}."
    if summary["basis"] == "training labels":
        yield "The model learned from these labels, so the figure overstates the map's accuracy."
    yield from _weakest_class(summary["classes"])
    for row in summary.get("areas", []):
        adjusted, mapped = (area(row[key], summary["units"]) for key in ("adjusted_m2", "area_m2"))
        ends = [area(end, summary["units"]) for end in row["interval_95"] or () if end is not None]
        interval = f" (95% interval {' to '.join(ends)})" if ends else ""
        yield f"  {row['class']} covers {adjusted}{interval}, and is mapped as {mapped}."


def change(summary: Summary) -> Iterator[str]:
    yield f"Of the ground that both dates show, {percent(summary['changed_share'])} changed class."
    moves = largest_first(
        (row for row in summary["from_to"] if row["from_class"] != row["to_class"]), "area_m2"
    )
    if moves:
        units = summary["units"]
        named = (f"{row['from_class']} to {row['to_class']} ({area(row['area_m2'], units)})" for row in moves)
        yield f"The largest changes are {a_few(named)}."
    if summary["uncertain_share"] is None:
        yield "An error in either map also shows as change. To avoid that, compare the images, with labels."
    else:
        yield f"Another {percent(summary['uncertain_share'])} is uncertain, and needs a look."


def _validation(validation: Summary) -> Iterator[str]:
    if validation["overall_accuracy"] is None:
        yield f"The accuracy is not known. {validation['reason'] or ''}".strip()
    else:
        accuracy = with_interval(validation["overall_accuracy"], validation["interval_95"])
        yield f"From labels that were held out, the map's accuracy is estimated at {accuracy}."
        yield from _weakest_class(validation["classes"])
    if wanted := validation["needs_labels"]:
        places = a_few(f"{row['class']} ({row['more_places']} more)" for row in wanted)
        yield f"These classes need labels in more places: {places}."


def _weakest_class(classes: list[Summary]) -> Iterator[str]:
    shares = [
        (row[key], str(row["class"]), key) for row in classes for key in _SHARES if row[key] is not None
    ]
    if shares and min(shares)[0] < 1:
        share, name, key = min(shares)
        yield f"Look first at the class {name}: {percent(share)} {_SHARES[key]}."
