"""`layermill view`."""

import logging
from pathlib import Path
from typing import Any

import click

from layermill import workbench
from layermill.cli import options


def _announce(address: str) -> None:
    click.echo(address)
    click.echo("The workbench is at this address. Press Ctrl-C to stop it.", err=True)


@click.command()
@click.argument("files", metavar="[FILE|DIR]...", nargs=-1, type=options.OUTPUT)
@click.option("--port", type=click.IntRange(0, 65535), help="The port on 127.0.0.1.  [default: any free one]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option(
    "--work", type=options.PATH, help="The folder that keeps your clicks.  [default: layermill-work]"
)
@click.option("--model", type=options.PATH, help="A model for the water or buildings workflow.")
@click.option("--scale", type=options.NumberList(), help="The levels of land use's slider.  [default: eight]")
@options.together(options.reading, options.encoding)
@click.option("-v", "--verbose", is_flag=True, help="Also print messages, and where a failure arose.")
def view(files: tuple[Path, ...], no_browser: bool, verbose: bool, **given: Any) -> None:
    """See results over their source in the browser, and steer the workflows by clicking.

    FILE is any image, map, layer or result. With none, or with one folder, you pick files in the page.
    """
    options.share_layer(given)
    if verbose:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("layermill").setLevel(logging.DEBUG)
    given = {name: value for name, value in given.items() if value is not None}
    workbench.view(files, browser=not no_browser, announce=_announce, **given)
