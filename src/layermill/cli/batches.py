"""The end of a verb that takes one image or several."""

from collections.abc import Collection
from typing import Any

import click

from layermill.cli.console import Console
from layermill.cli.flags import as_flags

form = click.option(
    "--form",
    type=click.Choice(["gpkg", "tif"]),
    default="gpkg",
    show_default=True,
    help="The form of each result when the output is a folder.",
)


def expect(console: Console, suffixes: Collection[str], *, several: bool) -> None:
    """Refuse a bad `-o` before the work starts. A batch checks its own outputs before its first image."""
    if not several:
        console.expect(suffixes)


def finish(console: Console, result: Any, form: str = "gpkg") -> None:
    """`Console.finish` for a result or a `Batch`. The exit status is 1 if any image failed."""
    from layermill.errors import InputError, listing
    from layermill.report.batches import Batch

    if not isinstance(result, Batch):
        console.finish(result)
        return
    result.form = form
    result.spell_options = as_flags
    console.finish(result)
    if failures := result.failures:
        raise InputError(f"{len(failures)} of {len(result.files)} files failed: {listing(failures)}.")
