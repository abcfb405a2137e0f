"""What `layermill chart` says at its end."""

from collections.abc import Iterator

from layermill.cli.briefs.words import Summary, a_few, counted, percent

_NOTABLE_SHARE = 0.01


def run(summary: Summary) -> Iterator[str]:
    soundings = f"{summary['soundings']:,} of {counted(summary['source_soundings'], 'sounding')}"
    levels = ", ".join(f"{level:g}" for level in summary["levels"])
    contours = f"contours at {levels} m" if levels else "no contours"
    dangers = counted(summary["dangers"], "danger")
    yield f"Compiled a chart at 1:{summary['scale']:,} with {soundings}, {dangers} and {contours}."
    yield from _verdict(summary)
    if summary["unsurveyed_share"] >= _NOTABLE_SHARE:
        remedy = " To bridge wider gaps between soundings, give `max_gap`." if "max_gap_m" in summary else ""
        yield f"Of the water, {percent(summary['unsurveyed_share'])} is charted as unsurveyed.{remedy}"
    if summary["findings"]:
        yield f"Look at the audit's {counted(summary['findings'], 'finding')}."
    yield "The chart is not for navigation."


def batch(rows: list[Summary]) -> Iterator[str]:
    if assuming := [row for row in rows if row["assumed"]]:
        assumptions = a_few(f"{row['source']} ({row['assumed']})" for row in assuming)
        yield f"Something was assumed of the depths of {assumptions}."
    passed = sum(row["passed"] for row in rows)
    yield f"Of {counted(len(rows), 'chart')}, {passed:,} passed the audit. They are not for navigation."


def audit(summary: Summary) -> Iterator[str]:
    yield f"Checked a chart at 1:{summary['scale']:,} with {counted(summary['soundings'], 'sounding')}."
    yield from _verdict(summary)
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
        rest = (
            " The depth areas are safe for the rest."
            if summary["passed"] and summary["assurance"] < 1
            else ""
        )
        yield f"Its soundings suggest a safe depth at {assured} of the source's (the assurance).{rest}"


def _shoal(row: Summary) -> str:
    doubt = ", perhaps a spike" if row["possible_flier"] else ""
    return f"{row['depth']:.1f} m (at {row['position']}{doubt})"
