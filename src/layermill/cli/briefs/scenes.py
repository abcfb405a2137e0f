"""What `layermill scenes` says at its end."""

from collections.abc import Iterator

from layermill.cli.briefs.words import Summary, a_few, counted, largest_first, percent, with_interval


def train(summary: Summary) -> Iterator[str]:
    classes = counted(summary["classes"], "class", "classes")
    yield f"Learned {classes} from {counted(summary['photos'], 'photo')}, by the method {summary['method']}."
    validation = summary["validation"]
    if validation["accuracy"] is None:
        yield "There are too few photos to hold any out, so the accuracy is not known."
    else:
        accuracy = with_interval(validation["accuracy"], validation["accuracy_interval"])
        caveat = " That is optimistic for a new visit." if validation["optimistic"] else ""
        yield f"On held-out {validation['held_out']}, its accuracy is {accuracy}.{caveat}"
        yield from _weakest_class(summary["per_class"])
    if not validation["can_tell_unknown"]:
        yield "It cannot tell when a photo is of none of these classes."
    if conflicts := summary["conflicting_duplicates"]:
        yield f"Check the labels of {counted(len(conflicts), 'duplicate')} with conflicting classes."
    yield from _unreadable(summary)


def run(summary: Summary) -> Iterator[str]:
    labels = largest_first(summary["labels"], "photos")
    labelled = sum(row["photos"] for row in labels)
    counts = a_few(f"{row['label']} ({row['photos']:,})" for row in labels)
    recognised = f"Recognised {labelled:,} of {counted(summary['photos'], 'photo')}"
    yield f"{recognised}: {counts}." if labels else f"{recognised}."
    if labelled:
        mean = sum(row["photos"] * row["mean_confidence"] for row in labels) / labelled
        yield f"Their mean confidence is {percent(mean)}. Sort by confidence to look at the least sure first."
    if refused := summary["none_of_the_classes"]:
        yield f"None of the classes fits {counted(refused, 'photo')}. There the label is only a best guess."
    if summary["cannot_tell_if_known"]:
        yield "A photo of any other class or site also gets one of these labels."
    if conflicts := summary["gps_conflicts"]:
        yield f"The GPS position of {counted(conflicts, 'photo')} contradicts the label."
    yield from _unreadable(summary)


def group(summary: Summary) -> Iterator[str]:
    groups = counted(len(summary["groups"]), "group")
    yield f"Sorted {counted(summary['photos'], 'photo')} into {groups} of look-alikes."
    if summary["sites"] or summary["visits"]:
        sites, visits = counted(summary["sites"], "site"), counted(summary["visits"], "visit")
        yield f"Their positions and times show {sites} and {visits}."
    duplicates = counted(summary["duplicates"], "duplicate")
    yield f"Set aside {duplicates} and {counted(summary['unusable'], 'unusable photo')}."
    yield "Look through each group before you name it."
    yield from _unreadable(summary)


def score(summary: Summary) -> Iterator[str]:
    accuracy = with_interval(summary["accuracy"], summary.get("accuracy_interval"))
    yield f"Of {counted(summary['scored'], 'photo')}, the label is right for {accuracy}."
    yield from _weakest_class(summary["per_class"])
    if unknown := summary.get("unknown"):
        others = counted(unknown["photos"], "photo")
        yield f"Of {others} of other classes, the model refused {unknown['called_unknown']:,}."
    unreadable, unlisted = summary["unreadable"], summary["not_in_truth"]
    if unreadable or unlisted:
        yield f"Not scored: {unreadable:,} unreadable, and {unlisted:,} not in the truth."


def _weakest_class(classes: list[Summary]) -> Iterator[str]:
    tested = [row for row in classes if row["accuracy"] is not None]
    weakest = min(tested, key=lambda row: row["accuracy"], default=None)
    if weakest and weakest["accuracy"] < 1:
        yield f"Look first at the class {weakest['class']}, of which {percent(weakest['accuracy'])} is found."


def _unreadable(summary: Summary) -> Iterator[str]:
    if rows := summary["unreadable"]:
        yield f"Could not read {a_few(row['file'] for row in rows)}."
