"""`layermill scenes`: trace field photos to their site or habitat."""

from pathlib import Path
from typing import Any

import click

from layermill.cli import options
from layermill.cli.console import Console, verb
from layermill.errors import InputError

_field = click.option("--field", help="The table's column of labels.  [default: label]")
_group = click.option(
    "--group",
    help="The table's column of sites or visits, whose photos belong together; or 'folder' for the "
    "folders inside each class's folder.",
)
_where = click.option("--where", metavar="COLUMN=VALUE", help="Use only these rows of a table.")
_WEIGHTS_HELP = "DINOv2 weights: a Hugging Face name or a folder."
_TOP_HELP = "How many nearest reference photos are listed and, for gist, vote."


@click.group()
def scenes() -> None:
    """Trace field photos to their site or habitat."""


@scenes.command()
@options.files("photos", "DIR|TABLE.csv")
@options.together(options.output("a model file"), _field, _group, _where)
@click.option("--method", type=click.Choice(["auto", "gist"]), help="gist is the paper's.  [default: auto]")
@click.option(
    "--bank",
    type=click.Choice(["half-peak", "classic"]),
    help="The Gabor bank, for gist.  [default: half-peak]",
)
@click.option(
    "--lmnn",
    type=click.Choice(["kernel", "linear", "weighted"]),
    help="The form of LMNN, for gist.  [default: kernel]",
)
@click.option(
    "--kind",
    type=click.Choice(["auto", "sites", "habitats"]),
    help="Whether the classes are places.  [default: auto, from the photos' positions]",
)
@click.option(
    "--add-to", type=options.PATH, help="A model whose references are kept. Its options replace the defaults."
)
@click.option("--folds", type=int, help="Folds of the validation.  [default: 5]")
@click.option("--seed", type=int, help="Random seed.  [default: 0]")
@click.option("--top", type=int, help=f"{_TOP_HELP}  [default: 5]")
@click.option("--weights", help=f"{_WEIGHTS_HELP}  [default: facebook/dinov2-small]")
@options.together(options.encoding, options.device, options.running)
@options.together(options.report, options.overwrite)
@verb
def train(console: Console, photos: tuple[Path, ...], **given: Any) -> None:
    """Learn from a folder of class folders, or from a table of files and labels."""
    from layermill import scenes

    console.expect()
    console.finish(scenes.train(photos, progress=console.progress, **given))


@scenes.command()
@options.files("photos", "PHOTO|DIR|TABLE.csv")
@click.option("--model", type=options.PATH, required=True, help="A model from scenes train.")
@options.together(options.output("found.csv or found.gpkg"), _where, options.encoding)
@click.option("--top", type=int, help=f"{_TOP_HELP}  [default: the model's]")
@click.option("--weights", help=f"{_WEIGHTS_HELP}  [default: the model's]")
@options.together(options.device, options.running, options.report, options.overwrite)
@verb
def run(console: Console, photos: tuple[Path, ...], **given: Any) -> None:
    """Say where each photo is from, how sure that is, and which reference photos say so."""
    from layermill import scenes

    console.expect(scenes.Predictions.forms)
    found = scenes.run(photos, progress=console.progress, **given)
    console.finish(found)
    if failed := len(found.unreadable):
        raise InputError(
            f"{failed} of {len(found.table)} photos could not be read. {console.output} has all the rows, "
            "with the reasons under 'error'."
        )


@scenes.command()
@click.argument("result", type=options.PATH)
@options.together(options.truth, _field, _group, _where)
@click.option("--model", type=options.PATH, help="The model, to score photos of classes that it lacks apart.")
@options.together(options.encoding, options.report, options.overwrite)
@verb
def score(console: Console, result: Path, **given: Any) -> None:
    """Score a result against a folder of class folders or a table of true labels."""
    from layermill import scenes

    console.finish(scenes.score(result, **given))
