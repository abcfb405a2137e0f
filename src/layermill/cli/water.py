"""`layermill water`."""

from pathlib import Path
from typing import Any

import click

import layermill
from layermill.cli import batches, options
from layermill.cli.console import Console, verb


def _cluster_numbers(context: click.Context, option: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"'{text}' is not a list of cluster numbers such as 1,3.") from None


def _layers(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any] | None:
    named = (text.rpartition("=") for text in texts)
    return {
        name or f"cluster_{n.replace(',', '_')}": _cluster_numbers(context, option, n) for name, _, n in named
    } or None


finding = options.together(
    click.option(
        "--method",
        type=click.Choice(["auto", "colour", "paper"]),
        default="auto",
        show_default=True,
        help="auto: the shipped network. colour: blueness. paper: RGB clusters and the mean-kernel opening.",
    ),
    click.option(
        "--black/--no-black",
        default=None,
        help="Streams may be printed in black.  [default: if there is no blue]",
    ),
    click.option("--model", type=options.PATH, help="A model from water train."),
    click.option(
        "--prompts", type=options.PATH, help="Points, lines, boxes or polygons marked water or not."
    ),
    click.option("--sheets", type=options.PATH, help="A table of each sheet's west, south, east and north."),
    click.option(
        "--clusters", type=int, default=12, show_default=True, help="The number of colour clusters."
    ),
    click.option(
        "--fuzziness", type=float, default=2.0, show_default=True, help="Fuzzy C-means' exponent m."
    ),
    options.together(options.layer, options.encoding, options.device, options.seed),
)
water_clusters = click.option(
    "--water-clusters",
    metavar="N[,N...]",
    callback=_cluster_numbers,
    help="The water's clusters, as in the report.",
)


@click.group()
def water() -> None:
    """Rivers, canals, lakes and wetlands from scanned historical maps."""


@water.command()
@options.files("scan", "SCAN")
@options.output("water.gpkg, mask.tif, or a folder for several scans")
@options.together(finding, water_clusters)
@click.option(
    "--also",
    metavar="NAME=N[,N...]",
    multiple=True,
    callback=_layers,
    help="Write other clusters as a layer.",
)
@options.together(options.reading, batches.form, options.running, options.report, options.overwrite)
@verb
def run(console: Console, scan: tuple[Path, ...], form: str, **given: Any) -> None:
    """Find water polygons, wetlands and a connected network of waterways."""
    from layermill.gis.raster.folders import is_batch

    batches.expect(console, layermill.water.Water.forms, several=is_batch(scan) and not given.get("mosaic"))
    batches.finish(console, layermill.water.run(scan, progress=console.progress, **given), form)


@water.command()
@options.files("scan", "SCAN")
@options.output("a folder, which gets images/ and masks/")
@options.together(finding, water_clusters, options.reading, options.running, options.overwrite)
@verb
def label(console: Console, scan: tuple[Path, ...], **given: Any) -> None:
    """Cut model-labelled training tiles, to correct and then train on."""
    from layermill.errors import InputError, listing

    labels = layermill.water.label(scan, progress=console.progress, **given)
    written = labels.save(console.output, overwrite=console.overwrite)
    console.tell(written)
    if written["failed"]:
        raise InputError(f"These scans failed: {listing(written['failed'])}.")


@water.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.output("the model file")
@click.option(
    "--method",
    type=click.Choice(["auto", "paper"]),
    default="auto",
    show_default=True,
    help="auto: the shipped network. paper: slim SAM, which its own options select too.",
)
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    help="Stop after so many steps.  [default: 300, 900 for slim SAM, or none with --minutes]",
)
@click.option("--minutes", type=float, help="Train for this long.")
@click.option("--weights", help="Slim SAM's start, by name or folder.  [default: facebook/sam-vit-base]")
@click.option("--tune-blocks", type=int, help="Slim SAM's encoder blocks to train too.  [default: 0]")
@click.option("--alpha", type=float, help="Slim SAM's focal weight on water.  [default: 0.25]")
@click.option("--gamma", type=float, help="Slim SAM's focal exponent.  [default: 2]")
@click.option("--snap/--no-snap", default=True, show_default=True, help="Move offset labels onto the ink.")
@options.together(options.device, options.seed, options.jobs, options.report, options.overwrite)
@verb
def train(console: Console, **given: Any) -> None:
    """Fine-tune a network on DIR's images/ and masks/. If interrupted, the same command resumes."""
    console.expect()
    checkpoint = Path(f"{console.output}.checkpoint")
    console.finish(layermill.water.train(checkpoint=checkpoint, progress=console.progress, **given))


@water.command()
@click.argument("result", type=options.PATH)
@options.together(options.truth, options.layer, options.placing, options.encoding, options.jobs)
@options.together(options.report, options.overwrite)
@verb
def score(console: Console, **given: Any) -> None:
    """Score a mask, a GeoPackage or a folder of them against the truth."""
    console.finish(layermill.water.score(progress=console.progress, **given))


@water.command()
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH)
@options.output("change.gpkg or change.tif")
@click.option(
    "--tolerance", type=float, help="Ignore shifts up to this, in metres or pixels.  [default: measured]"
)
@click.option("--align/--no-align", default=True, show_default=True, help="Register the two dates first.")
@options.together(finding, options.reading, options.running, options.report, options.overwrite)
@verb
def change(console: Console, **given: Any) -> None:
    """What persisted, vanished, appeared or shifted. Each date is a scan, a mask or a vector layer."""
    console.expect((".gpkg", ".tif", ".tiff"))
    console.finish(layermill.water.change(progress=console.progress, **given))
