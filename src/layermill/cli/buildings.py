"""`layermill buildings`."""

from pathlib import Path
from typing import Any

import click

import layermill
from layermill.cli import batches, options
from layermill.cli.console import Console, verb

model = click.option("--model", type=options.PATH, help="A trained model.  [default: the shipped one]")
resolution = click.option(
    "--resolution", type=float, help="A pixel's size in metres, for an image that does not state it."
)
parcels = options.together(
    click.option("--parcels", type=options.PATH, help="Polygons that give each feature its parcel_id."),
    click.option("--parcel-field", help="The field of the parcels' ids.  [default: a usual name]"),
)


@click.group()
def buildings() -> None:
    """One clean footprint per building, from aerial, drone or satellite imagery."""


@buildings.command()
@options.files("image", "IMAGE")
@options.output("buildings.gpkg, mask.tif, or a folder for several images")
@model
@click.option(
    "--min-confidence", type=float, default=0.7, show_default=True, help="Leave out buildings below this."
)
@click.option("--pan", type=options.PATH, help="A panchromatic image with which to sharpen IMAGE.")
@parcels
@options.together(resolution, options.reading, batches.form, options.device, options.running)
@options.together(options.report, options.overwrite)
@verb
def run(console: Console, image: tuple[Path, ...], form: str, **given: Any) -> None:
    """Find the buildings in imagery of 1 m or finer."""
    from layermill.buildings.imagery.bands import are_separate_images
    from layermill.buildings.results import Buildings
    from layermill.gis.notes import collecting_notes

    with collecting_notes():  # a folder is listed twice, and told of once
        batches.expect(console, Buildings.forms, several=are_separate_images(image, given))
        found = layermill.buildings.run(image, progress=console.progress, **given)
    batches.finish(console, found, form)


@buildings.command()
@options.files("images", "DIR|IMAGE")
@options.output("the model file")
@click.option(
    "--labels", type=options.PATH, help="Footprints, a mask, a COCO file, or a folder of one file an image."
)
@click.option(
    "--complete", is_flag=True, help="Every building in the images is labelled, so learn from all ground."
)
@click.option(
    "--validation", type=options.PATH, help="A folder of examples to validate on.  [default: a sixth]"
)
@model
@click.option(
    "--encoder", help="Train a new network on mini, resnet18, resnet34 or the paper's resnetv2_101."
)
@click.option(
    "--pyramid",
    type=click.Choice(["dentate", "dense", "augmented"]),
    help="Train a new network with this pyramid. A new one has resnet18 and dentate unless told otherwise.",
)
@click.option("--weights", help="The encoder's weights: a Hugging Face name or a folder.")
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    help="Stop after so many batches.  [default: 1000, or no limit with --minutes]",
)
@click.option("--minutes", type=float, help="Stop after so many minutes.")
@options.together(resolution, options.reading, options.layer, options.encoding, options.seed)
@options.together(options.device, options.jobs, options.report, options.overwrite)
@verb
def train(console: Console, images: tuple[Path, ...], **given: Any) -> None:
    """Fine-tune the model for a new city from a few labels.

    DIR holds NAME.tif beside NAME.geojson, or images/ with masks/ or a COCO annotation.json.
    If it is interrupted, the same command resumes it.
    """
    console.expect()
    checkpoint = Path(f"{console.output}.checkpoint")
    console.finish(
        layermill.buildings.train(images, checkpoint=checkpoint, progress=console.progress, **given)
    )


@buildings.command()
@click.argument("result", type=options.PATH)
@options.together(options.truth, options.area, options.layer, options.placing, options.encoding, options.jobs)
@options.together(options.output("scores.json", required=False), options.report, options.overwrite)
@verb
def score(console: Console, **given: Any) -> None:
    """Score footprints, a mask or a SpaceNet table against the truth."""
    console.expect((".json",))
    console.finish(layermill.buildings.score(**given))


@buildings.command()
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH)
@options.output("change.gpkg, or a folder for two folders of pairs")
@model
@parcels
@click.option(
    "--align/--no-align",
    default=True,
    help="Remove the shift between the dates, and refuse dates that do not match.",
)
@click.option(
    "--tolerance",
    type=float,
    default=1.5,
    show_default=True,
    help="Metres by which outlines may differ unaltered.",
)
@options.together(
    resolution, options.reading, options.layer, options.encoding, options.device, options.running
)
@options.together(options.report, options.overwrite)
@verb
def change(console: Console, **given: Any) -> None:
    """Find new, demolished and altered buildings between two images or layers.

    Two folders hold pairs of files that have the same name.
    """
    from layermill.buildings.api import change as change_of
    from layermill.buildings.jobs import are_folders_of_pairs

    batches.expect(console, (".gpkg",), several=are_folders_of_pairs(given["before"], given["after"], given))
    batches.finish(console, change_of(progress=console.progress, **given))
