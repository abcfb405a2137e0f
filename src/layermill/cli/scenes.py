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
_weights = click.option(
    "--weights",
    multiple=True,
    help="Weights of DINOv2 or SigLIP 2: a Hugging Face name or a folder. Give it twice for both.",
)
_PHOTO_FORMS = "a .csv, .xlsx or .gpkg file, or a new folder for sorted copies"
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
@click.option("--classes", type=options.PATH, help="A table that gives each class a description.")
@_weights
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
@click.option("--model", type=options.PATH, help="A model from scenes train.")
@click.option(
    "--classes",
    help='In place of a model: names such as "marsh,open water", or a table of class and description.',
)
@options.together(options.output(_PHOTO_FORMS), _where, options.encoding)
@click.option("--top", type=int, help=f"{_TOP_HELP}  [default: the model's]")
@_weights
@options.together(options.device, options.running, options.report, options.overwrite)
@verb
def run(console: Console, photos: tuple[Path, ...], **given: Any) -> None:
    """Say where each photo is from, how sure that is, and which reference photos say so."""
    from layermill import scenes

    _expect_photos(console, scenes.Predictions.forms)
    _finish(console, scenes.run(photos, progress=console.progress, **given))


@scenes.command("group")
@options.files("photos", "PHOTO|DIR|TABLE.csv")
@options.together(options.output(_PHOTO_FORMS), _where, options.encoding)
@click.option(
    "--groups", type=int, help="How many groups of look-alikes.  [default: by the number of photos]"
)
@click.option(
    "--method",
    type=click.Choice(["auto", "gist"]),
    default="auto",
    show_default=True,
    help="gist downloads nothing.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="Random seed.")
@options.together(_weights, options.device, options.running, options.report, options.overwrite)
@verb
def sort_pile(console: Console, photos: tuple[Path, ...], **given: Any) -> None:
    """Sort unlabelled photos into look-alikes, sites and visits, and set aside those of no use."""
    from layermill import scenes

    _expect_photos(console, scenes.Groups.forms)
    _finish(console, scenes.group(photos, progress=console.progress, **given))


def _expect_photos(console: Console, forms: tuple[str, ...]) -> None:
    from layermill.scenes.photos.copies import check_folder, is_folder_name

    if console.output and is_folder_name(console.output):
        check_folder(console.output, console.inputs)
    else:
        console.expect(forms)


def _finish(console: Console, found: Any) -> None:
    console.finish(found)
    if failed := len(found.unreadable):
        raise InputError(
            f"{failed} of {len(found.table)} photos could not be read. {console.output} has the rest. "
            "Add -v for the reasons."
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
