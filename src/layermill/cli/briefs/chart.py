"""What `layermill chart` says at its end."""

from collections.abc import Iterator

from layermill.cli.briefs.words import Summary, a_few, counted, percent


def run(summary: Summary) -> Iterator[str]:
    soundings = f"{summary['soundings']:,} of {counted(summary['source_soundings'], 'sounding')}"
    levels = ", ".join(f"{level:g}" for level in summary["levels"])
    contours = f"contours at {levels} m" if levels else "no contours"
    dangers = counted(summary["dangers"], "danger")
    yield f"Compiled a chart at 1:{summary['scale']:,} with {soundings}, {dangers} and {contours}."
    yield from _verdict(summary)
    if summary["findings"]:
        yield f"Look at the audit's {counted(summary['findings'], 'finding')}."
    yield "The chart is not for navigation."


def audit(summary: Summary) -> Iterator[str]:
    yield f"Checked a chart at 1:{summary['scale']:,} with {counted(summary['soundings'], 'sounding')}."
    yield from _verdict(summary)
    broken = {name.replace("_", " "): count for name, count in summary["vetoes_broken"].items() if count}
    if broken:
        yield f"Look at these faults: {', '.join(f'{name} ({count})' for name, count in broken.items())}."
    if summary["labels_overlapping"] or summary["labels_cut"]:
        overlapping = f"Labels that overlap another: {summary['labels_overlapping']}."
        yield f"{overlapping} Labels that a contour cuts: {summary['labels_cut']}."


def compare(summary: Summary) -> Iterator[str]:
    yield f"Compared {counted(summary['soundings_compared'], 'new sounding')} with the chart."
    if outside := summary["soundings_outside_charted_water"]:
        yield f"Left out {counted(outside, 'sounding')} outside the charted water."
    places = f"{counted(summary['shoaler'], 'place')}, and much deeper in {summary['deeper']:,}"
    yield f"The survey is shoaler in {places}. It has {counted(summary['fliers'], 'isolated spike')}."
    if shoals := summary["worst_shoals"]:
        yield f"Look first at these shoals: {a_few(map(_shoal, shoals))}."


def train(summary: Summary) -> Iterator[str]:
    yield f"Trained a value network on {counted(summary['samples'], 'sample')}."
    reward, best = summary["test"]["reward"], summary["test"]["best_reward"]
    if reward is None:
        yield "No ground was held out, so its quality is not known."
    else:
        yield f"On held-out ground its choices earn a mean reward of {reward:.3f}, and the best {best:.3f}."


def _verdict(summary: Summary) -> Iterator[str]:
    verdict = "passes its audit: no safety rule is broken" if summary["passed"] else "FAILS its audit"
    yield f"It {verdict}."
    if summary["assurance"] is not None:
        assured = percent(summary["assurance"])
        yield f"Its assurance is {assured}: that share of the source is no shoaler than the chart suggests."


def _shoal(row: Summary) -> str:
    doubt = ", perhaps a spike" if row["possible_flier"] else ""
    return f"{row['depth']:.1f} m (at {row['position']}{doubt})"
