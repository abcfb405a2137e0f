"""`layermill landuse`."""

from pathlib import Path
from typing import Any

import click

import layermill
from layermill.cli import options
from layermill.cli.console import Console, verb

_NUMBERS = options.NumberList()
_RASTER_OR_LAYER = (".tif", ".tiff", ".gpkg")

_imagery = options.together(
    options.reading,
    click.option("--sensor", help="ohs-2, ohs-3, sentinel-2, landsat-7, landsat-8, rgbn or bgrn."),
    click.option(
        "--dates", help="For a series whose names hold none: 2021-05-03,2021-06-02,... or how many."
    ),
    click.option("--min-dates", type=int, help="The valid dates that a pixel needs.  [default: a third]"),
    click.option(
        "--mask", type=options.PATH, help="Cloud to leave out: polygons, or a raster that is 0 where clear."
    ),
)
_image = options.together(options.files("image", "IMAGE"), _imagery)
_size = options.together(
    click.option(
        "--scale", type=_NUMBERS, help="The scale; several give nested levels.  [default: estimated]"
    ),
    click.option("--object-size", type=_NUMBERS, help="The mean object size in pixels, in place of --scale."),
)


def _criterion(shape: str = "0.1", compactness: str = "0.5") -> options.Decorator:
    """The weights of the merging cost, with the words that describe their defaults."""
    return options.together(
        click.option("--shape", type=float, help=f"The weight of shape against colour.  [default: {shape}]"),
        click.option(
            "--compactness",
            type=float,
            help=f"Within shape, compactness against smoothness.  [default: {compactness}]",
        ),
        click.option(
            "--band-weights",
            type=_NUMBERS,
            help="One weight a band.  [default: 1, or 10,000 for reflectance]",
        ),
    )


_label_file = options.together(
    click.option("--field", help="The field that holds the class."), options.layer, options.encoding
)


def _segments(*, required: bool) -> options.Decorator:
    return options.together(
        click.option(
            "--segments", type=options.PATH, required=required, help="Parcels, or object ids from `segment`."
        ),
        click.option("--segments-layer", help="The parcels' layer, in a file that has several."),
    )


def _training(*, required: bool) -> options.Decorator:
    methods = click.Choice(["auto", "paper", "octc", "cnn", "forest", "knn"])
    return options.together(
        click.option(
            "--labels", type=options.PATH, required=required, help="Polygons, points, a CSV or a raster."
        ),
        _label_file,
        click.option("--method", type=methods, help="How to classify.  [default: auto]"),
        click.option(
            "--select-features", is_flag=True, default=None, help="Optimise the feature space first."
        ),
        click.option(
            "--skip-validation", is_flag=True, default=None, help="Faster, with no accuracy figures."
        ),
        _size,
        _criterion(
            shape="0.3 for auto without --scale or --band-weights, 0.5 for paper, else 0.1",
            compactness="0.3 for paper, else 0.5",
        ),
        _segments(required=False),
        click.option("--rules", type=options.PATH, help="A text file of rules that reclassify objects."),
        options.device,
        options.seed,
    )


def _call(console: Console, name: str, suffixes: tuple[str, ...], *inputs: Any, **given: Any) -> None:
    """Run a verb with the options that the user gave, so that defaults are stated once, in Python."""
    console.expect(suffixes)
    given = {option: value for option, value in given.items() if value is not None}
    console.finish(getattr(layermill.landuse, name)(*inputs, **given))


@click.group()
def landuse() -> None:
    """Map land use by objects, from an image and a few labels."""


@landuse.command()
@options.together(_image, _size, _criterion(), options.output("ids.tif or objects.gpkg"))
@options.together(options.report, options.overwrite, options.running)
@verb
def segment(console: Console, image: tuple[Path, ...], **given: Any) -> None:
    """Cut an image into objects. Several files are the bands of one image."""
    _call(console, "segment", _RASTER_OR_LAYER, image, progress=console.progress, **given)


@landuse.command()
@options.together(_image, _criterion())
@click.option("--steps", type=int, help="How many scales to try.  [default: 100]")
@click.option("--step", type=float, help="The distance between them.  [default: to suit the image]")
@options.together(
    options.output("curve.csv, .xlsx or .png", required=False),
    options.report,
    options.overwrite,
    options.jobs,
)
@verb
def scales(console: Console, image: tuple[Path, ...], **given: Any) -> None:
    """Find the scales at which objects match things on the ground (ESP)."""
    _call(console, "scales", (".csv", ".xlsx", ".png"), image, progress=console.progress, **given)


@landuse.command()
@options.together(_image, _segments(required=True), options.encoding)
@click.option("--level", type=int, help="Which band of the segments to measure.  [default: 1]")
@click.option("--texture-band", help="The band for textures.  [default: near infrared, else the most varied]")
@click.option("--grey-levels", type=int, help="Grey levels for textures.  [default: 32]")
@options.together(options.output("objects.gpkg, .csv or .xlsx"), options.overwrite, options.running)
@verb
def features(console: Console, image: tuple[Path, ...], **given: Any) -> None:
    """Measure each object's spectrum, indices, texture and shape."""
    _call(console, "features", (".gpkg", ".csv", ".xlsx"), image, progress=console.progress, **given)


@landuse.command()
@options.together(_image, _training(required=True), options.output("the model"))
@options.together(options.report, options.overwrite, options.running)
@verb
def train(console: Console, image: tuple[Path, ...], **given: Any) -> None:
    """Learn a model from labels, and validate it on ground that was held out."""
    _call(console, "train", (), image, progress=console.progress, **given)


@landuse.command()
@options.together(_image, _training(required=False))
@click.option("--model", type=options.PATH, help="A model from `train`, in place of --labels.")
@click.option("--match", is_flag=True, help="Fit the image's bands and tonal range to the model's.")
@click.option("--min-area", type=click.FloatRange(min=0), help="Merge patches under so many square metres.")
@options.together(options.output("map.tif or map.gpkg"), options.report, options.overwrite, options.running)
@verb
def run(console: Console, image: tuple[Path, ...], **given: Any) -> None:
    """Map land use, from labels or with a model."""
    _call(console, "run", _RASTER_OR_LAYER, image, progress=console.progress, **given)


@landuse.command()
@click.argument("result", metavar="MAP", type=options.PATH)
@click.option("--points", type=click.IntRange(min=1), help="The size of the sample.")
@click.option("--standard-error", type=float, help="Of the overall accuracy, in place of --points: 0.01.")
@click.option("--expected-accuracy", type=float, help="A guess, for --standard-error.  [default: 0.8]")
@click.option("--min-points", type=click.IntRange(min=2), help="The fewest for a rare class.  [default: 50]")
@options.together(_label_file, options.area, options.placing, options.seed, options.output("sample.gpkg"))
@options.together(options.report, options.overwrite, options.jobs)
@verb
def sample(console: Console, result: Path, **given: Any) -> None:
    """Draw random points on a map or a change map. Fill in their class, then score the map."""
    _call(console, "sample", (".gpkg",), result, **given)


@landuse.command()
@click.argument("result", type=options.PATH)
@options.together(options.truth, _label_file, options.area, options.placing)
@options.together(options.report, options.overwrite, options.jobs)
@verb
def score(console: Console, result: Path, **given: Any) -> None:
    """Score a map against labels that it did not learn from, or against a judged sample."""
    _call(console, "score", (), result, **given)


@landuse.command()
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH)
@click.option("--labels", type=options.PATH, help="The labels of BEFORE, if the two are images.")
@click.option("--labels-after", type=options.PATH, help="The labels of AFTER. One date's are enough.")
@options.together(_label_file, _imagery)
@click.option("--mask-after", type=options.PATH, help="Cloud in AFTER, as --mask is for BEFORE.")
@click.option("--align/--no-align", default=True, show_default=True, help="Register the two dates first.")
@options.together(options.seed, options.output("change.gpkg, change.tif, or from_to.csv or .xlsx"))
@options.together(options.report, options.overwrite, options.jobs)
@verb
def change(console: Console, before: Path, after: Path, **given: Any) -> None:
    """Say what each class became, between two images that have labels, or between two maps."""
    forms = (*_RASTER_OR_LAYER, ".csv", ".xlsx")
    _call(console, "change", forms, before, after, progress=console.progress, **given)
