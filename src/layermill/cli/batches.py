"""The end of a verb that takes one image or several."""

from collections.abc import Collection
from typing import Any

import click

from layermill.cli.console import Console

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
    from layermill.gis.parallel.batches import Batch
    from layermill.report.batches import BatchReport

    if not isinstance(result, Batch):
        console.finish(result)
        return
    report = BatchReport(result) if console.report is not None else None
    if console.output is not None:
        result.save(console.output, overwrite=console.overwrite, form=form)
    if report is not None and console.report is not None:
        report.page().save(console.report, overwrite=console.overwrite)
    written = {"output": console.output, "report": console.report}
    console.show({**result.summary(), **{name: str(path) for name, path in written.items() if path}})
    if result.failures:
        raise InputError(
            f"{len(result.failures)} of {len(result.files)} files failed: {listing(result.failures)}."
        )
