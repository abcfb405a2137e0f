"""The pictures and report sections of land use."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from layermill.gis.georef.grid import Grid
from layermill.gis.planes import Plane, overview
from layermill.gis.raster.image import Raster
from layermill.gis.raster.pictures import stretched
from layermill.gis.tiles import Shape, Window
from layermill.gis.vector.styles import distinct_colours
from layermill.learn.classes import LabelClass
from layermill.report.figures import new_figure, outlined, painted
from layermill.report.page import Page, percent

if TYPE_CHECKING:
    from layermill.landuse.accuracy.assessment import Assessment
    from layermill.landuse.accuracy.estimates import Estimates
    from layermill.landuse.accuracy.validation import Validation
    from layermill.landuse.features.selection import Selection
    from layermill.landuse.segmentation.esp import ScaleCurve

_LONGEST_SIDE = 1100
_MAP_OPACITY = 0.6
_SCALE_STRIP_PX = 32
_ACCURACIES_EXPLAINED = (
    "Producer's: how much of the class was found. User's: how much of what is mapped as it is right."
)

# A map reader expects water to be blue. The first match wins, and each colour serves once.
_CUSTOMARY = {
    "water|river|lake|pond|水": "#3b7dd8",
    "forest|tree|wood|林": "#1e6b34",
    "road|pavement|transport|运输|路": "#5c5c66",
    "built|build|urban|roof|village|developed|impervious|建": "#d1453b",
    "grass|herb|vegetation|meadow|pasture|草|植被": "#9bd06b",
    "crop|agri|field|farm|till|耕": "#ecd56a",
    "bare|barren|soil|sand|sediment|裸": "#c9a57c",
    "shrub|orchard|garden|园": "#7d9a3e",
}


def class_colours(classes: Sequence[LabelClass]) -> list[str]:
    """The labels' own colours; else customary ones for familiar names; else ones unlike all those."""
    customary = dict(_CUSTOMARY)
    named = []
    for each in classes:
        words = next((words for words in customary if re.search(words, each.name, re.IGNORECASE)), None)
        named.append(each.colour or (customary.pop(words) if words else None))
    taken = list(filter(None, named))
    spare = sorted(distinct_colours(len(classes) + 16), key=lambda one: any(_alike(one, t) for t in taken))
    return [colour or spare.pop(0) for colour in named]


def colours_for(names: Sequence[str]) -> dict[str, str]:
    """A colour for each class name: the customary one where there is one."""
    return dict(zip(names, class_colours([LabelClass(0, name) for name in names]), strict=True))


def _alike(one: str, other: str) -> bool:
    return math.dist(bytes.fromhex(one[1:7]), bytes.fromhex(other[1:7])) < 75


def _shown(shape: tuple[int, ...]) -> Shape:
    """Small images are enlarged by a whole factor, and large ones shrunk."""
    factor = _LONGEST_SIDE / max(shape)
    factor = int(factor) if factor >= 1 else factor
    return max(round(shape[0] * factor), 1), max(round(shape[1] * factor), 1)


def image_picture(raster: Raster, window: Window | None = None) -> np.ndarray:
    """Draw an image, or a window of it, with nodata in white."""
    rgb, valid = stretched(raster).read(window, _shown((window or raster).shape), smooth=False)
    rgb[~valid] = 255
    return rgb


def class_picture(ranks: Plane, colours: Sequence[str]) -> np.ndarray:
    """Draw a map of class ranks from 1 in the classes' colours."""
    return painted(overview(ranks, _shown(ranks.shape)), ["#ffffff", *colours])


def map_picture(raster: Raster, ranks: Plane, colours: Sequence[str]) -> np.ndarray:
    """Draw a map over its image, with a scale bar."""
    blend = _MAP_OPACITY * class_picture(ranks, colours) + (1 - _MAP_OPACITY) * image_picture(raster)
    return with_scale_bar(blend.astype(np.uint8), raster.grid)


def with_scale_bar(picture: np.ndarray, grid: Grid) -> np.ndarray:
    """Add a strip under a picture of a whole grid, with a bar of a round length."""
    from PIL import Image, ImageDraw

    height, width, _ = picture.shape
    ground_width = grid.pixel_sides_m[0] * grid.shape[1]
    decade = 10.0 ** math.floor(math.log10(ground_width / 4))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= ground_width / 4)
    unit = "m" if grid.units == "metres" else grid.units
    text = f"{length / 1000:g} km" if unit == "m" and length >= 1000 else f"{length:g} {unit}"
    canvas = Image.new("RGB", (width, height + _SCALE_STRIP_PX), "white")
    canvas.paste(Image.fromarray(picture))
    middle = height + _SCALE_STRIP_PX // 2
    bar_px = round(length / ground_width * width)
    pen = ImageDraw.Draw(canvas)
    pen.rectangle((0, middle - 3, bar_px - 1, middle + 3), fill="black")
    pen.text((bar_px + 8, middle), text, fill="black", anchor="lm", font_size=18)
    return np.asarray(canvas)


def dotted(picture: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Copy a picture, with a dot at each of (n, 2) positions, given as shares of its width and height."""
    from PIL import Image, ImageDraw

    canvas = Image.fromarray(picture)
    pen = ImageDraw.Draw(canvas)
    for x, y in positions * canvas.size:
        pen.ellipse((x - 3, y - 3, x + 3, y + 3), fill="#ffe100", outline="black")
    return np.asarray(canvas)


def area_unit(length_units: str) -> tuple[str, float]:
    """Return the name of the unit in which a report gives areas, and its size in square `length_units`."""
    if length_units == "metres":
        return "ha", 10_000
    return ("pixels" if length_units == "pixels" else f"square {length_units}"), 1


def confidence_picture(confidence: Plane, ranks: Plane) -> np.ndarray:
    """Draw confidence from dark to light, with unmapped pixels in white."""
    from matplotlib import colormaps

    shape = _shown(ranks.shape)
    rgb = colormaps["magma"](overview(confidence, shape), bytes=True)[..., :3].copy()
    rgb[overview(ranks, shape) == 0] = 255
    return rgb


def objects_picture(raster: Raster, ids: Plane) -> np.ndarray:
    """The middle of the image with its objects outlined, close enough to see them."""
    row = raster.shape[0] // 2
    column = raster.shape[1] // 2
    window = Window(row, column, row, column).grown(_LONGEST_SIDE // 4, raster.shape)
    return outlined(image_picture(raster, window), overview(ids[window.slices], _shown(window.shape)))


def _twin_curves(x: np.ndarray, x_label: str, lines: dict[str, np.ndarray], marks: Sequence[float]) -> Any:
    figure = new_figure()
    left = figure.subplots()
    for axes, (name, y), colour in zip(
        (left, left.twinx()), lines.items(), ("#1f6fb4", "#d1620a"), strict=True
    ):
        axes.plot(x, y, color=colour)
        axes.set_ylabel(name, color=colour)
    for mark in marks:
        left.axvline(mark, color="0.4", linestyle=":")
    left.set_xlabel(x_label)
    return figure


def scale_figure(curve: "ScaleCurve", marks: Sequence[float]) -> Any:
    """Plot the ESP curve, with dotted lines at some scales."""
    lines = {"Local variance": curve.local_variance, "Rate of change (%)": curve.rate_of_change}
    figure = _twin_curves(curve.scales, "Scale", lines, marks)
    # The first steps rise so steeply that they would flatten the peaks.
    later = curve.rate_of_change[len(curve.scales) // 12 :]
    if np.isfinite(later).any() and np.nanmax(later) > np.nanmin(later):
        figure.axes[1].set_ylim(min(np.nanmin(later), 0), 1.3 * np.nanmax(later))
    return figure


def add_scale_curve(page: Page, curve: "ScaleCurve", marks: Sequence[float]) -> Page:
    """Add the ESP curve to a page."""
    caption = "The mean deviation within objects, and its rise from scale to scale. Dotted: "
    return page.figure(scale_figure(curve, marks), caption + ", ".join(f"{mark:g}" for mark in marks) + ".")


def add_selection(page: Page, selection: "Selection", names: Sequence[str]) -> Page:
    """Add the course of a feature selection to a page."""
    lines = {"Separation / √features": selection.separation, "Held-out accuracy": selection.accuracy}
    figure = _twin_curves(
        np.arange(1, len(selection.order) + 1), "Number of features", lines, [selection.size]
    )
    chosen = ", ".join(names[at] for at in selection.order[: selection.size])
    return page.figure(
        figure, f"{selection.size} of {len(names)} features were kept, the best first: {chosen}."
    )


def add_assessment(page: Page, assessment: "Assessment") -> Page:
    """Add the accuracy tables and the confusion matrix to a page."""
    confusion = assessment.confusion
    (low, high) = assessment.interval
    page.facts(
        {
            "overall accuracy": percent(confusion.accuracy),
            f"95% interval, from {assessment.groups} {assessment.unit}": f"{percent(low)} to {percent(high)}",
            "kappa": round(confusion.kappa, 3),
        }
    )
    rows = zip(
        confusion.classes, map(percent, confusion.recall), map(percent, confusion.precision), strict=True
    )
    page.table(
        ["Class", "Producer's accuracy", "User's accuracy"],
        rows,
        _ACCURACIES_EXPLAINED,
    )
    return page.confusion(confusion.counts, confusion.classes, "Labelled pixels.")


def add_validation(page: Page, validation: "Validation") -> Page:
    """Add a map's estimated accuracy to a page, or why it has none, and the classes that need labels."""
    if validation.overall_accuracy is None:
        page.text(f"No overall accuracy can be given. {validation.reason}", warning=True)
    else:
        interval = f"95% interval, from {validation.groups} {validation.unit}"
        accuracy = percent(validation.overall_accuracy)
        page.facts({"overall accuracy": accuracy, interval: _percent_range(validation.interval)})
        page.text(
            f"Whole {validation.unit} were held out in turn, with the training pixels beside them. This is "
            "an estimate from labels that were not placed at random. For a figure to publish, judge the "
            "points of `landuse sample`."
        )
    if validation.needs_labels:
        places = [
            (row["class"], row["more_places"], f"{row['x']:.10g}, {row['y']:.10g}")
            for row in validation.needs_labels
        ]
        page.table(
            ["Class", "More places to label", "Look near"], places, "Positions are in the image's CRS."
        )
    if validation.confusion is None:
        return page
    shares = ("mapped_share", "producers_accuracy", "users_accuracy")
    rows = [
        (row["class"], row["places"], *(percent(row[key]) for key in shares)) for row in validation.classes
    ]
    header = ["Class", "Places", "Share of the map", "Producer's accuracy", "User's accuracy"]
    page.table(header, rows, f"On held-out labels. {_ACCURACIES_EXPLAINED}")
    return page.confusion(
        validation.confusion.counts, validation.confusion.classes, "Held-out labelled pixels."
    )


def add_estimates(page: Page, estimates: "Estimates") -> Page:
    """Add the accuracies and the adjusted areas of a probability sample to a page."""
    summary = estimates.summary()
    page.facts(
        {
            "overall accuracy": percent(summary["overall_accuracy"]),
            "95% interval": _percent_range(summary["interval_95"]),
            "points": summary["points"],
        }
    )
    unit, size = area_unit(estimates.units)
    areas = []
    for row in summary["areas"]:
        low, high = np.divide(row["interval_95"], size)
        adjusted = row["adjusted_m2"] / size
        margin = max(high - adjusted, adjusted - low)  # an interval stops at none and at all of the map
        areas.append((row["class"], row["area_m2"] / size, adjusted, margin, low, high))
    page.heading("Areas").table(
        ["Class", f"Mapped ({unit})", f"Adjusted ({unit})", f"± ({unit})", "From", "To"],
        areas,
        "Areas adjusted for the map's errors, with 95% intervals (Olofsson and others, 2014).",
    )
    accuracies = [
        (
            row["class"],
            percent(row["producers_accuracy"]),
            _percent_range(row["producers_interval_95"]),
            percent(row["users_accuracy"]),
            _percent_range(row["users_interval_95"]),
        )
        for row in summary["classes"]
    ]
    header = ["Class", "Producer's accuracy", "95% interval", "User's accuracy", "95% interval"]
    page.heading("Classes").table(header, accuracies, f"Weighted by area. {_ACCURACIES_EXPLAINED}")
    return page.confusion(estimates.points.counts, estimates.classes, "Points.")


def _percent_range(interval: Sequence[float] | None) -> str:
    return " to ".join(map(percent, interval)) if interval else percent(None)
