"""`layermill chart`."""

from typing import Any

import click

from layermill.cli import batches, options
from layermill.cli.console import Console, verb
from layermill.errors import InputError


class _Scale(click.ParamType):
    """A scale's denominator, written 80000, 80,000 or 1:80000."""

    name = "N"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        digits = str(value).removeprefix("1:").replace(",", "").replace("_", "").replace(" ", "")
        if not digits.isdecimal() or not int(digits):
            self.fail(f"'{value}' is not a scale such as 80000 or 1:80,000.", param, ctx)
        return int(digits)


class _SeveralPaths(click.Command):
    """Lets one `--source` or `--survey` take several paths, as a shell's wildcard gives them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            flag = spread[-2] if len(spread) > 1 else None
            # If the flag comes first, the chart follows it.
            continues = flag in ("--source", "--survey") and not word.startswith("-") and args[0] != flag
            spread += [str(flag), word] if continues else [word]
        return super().parse_args(ctx, spread)


_levels = click.option(
    "--levels",
    type=options.NumberList(),
    help="Contour depths in metres.  [default: the source's, or 2,5,10,20... for a survey]",
)
_supersede = click.option(
    "--supersede",
    type=options.PATH,
    multiple=True,
    metavar="SURVEY",
    help="A newer survey, which replaces the sources' depths where it covers them.",
)
_depths = options.together(
    click.option(
        "--positive", type=click.Choice(["down", "up"]), help="Whether values are depths or heights."
    ),
    click.option(
        "--units",
        type=click.Choice(["m", "ft", "fathom"]),
        help="The unit of depths that state none.  [default: m]",
    ),
    click.option("--field", help="The column, field or band that holds the depths."),
    click.option(
        "--datum-shift",
        type=options.NumberList(),
        help="Metres to add to depths to reach chart datum; or one for each source.",
    ),
    options.crs,
    options.nodata,
    options.layer,
    options.encoding,
)
_reading = options.together(
    _depths,
    click.option(
        "--max-gap",
        type=float,
        help="The widest survey gap to bridge, in metres.  [default: by spacing, depth and scale]",
    ),
    click.option(
        "--land-above",
        type=float,
        default=17,
        show_default=True,
        help="The height in metres from which surveyed ground is land.",
    ),
    options.area,
    options.running,
)


@click.group()
def chart() -> None:
    """Generalise soundings and depth contours, safely. Not for navigation."""


@chart.command()
@options.files("sources", "SOURCE")
@click.option("--scale", type=_Scale(), required=True, help="The chart's scale: 80000 for 1:80,000.")
@options.output(
    ".gpkg or .parquet, an S-57 cell as .000, a drawing as .pdf, .svg or .png, or with --each a folder"
)
@_supersede
@_levels
@click.option(
    "--method",
    type=click.Choice(["joint", "learned"]),
    help="What scores the actions.  [default: joint, or learned with --model]",
)
@click.option("--model", type=options.PATH, help="A policy from `chart train`, in place of the one shipped.")
@click.option("--keep", type=options.PATH, help="Points and lines that lock soundings and contours.")
@click.option(
    "--assurance",
    type=click.FloatRange(0, 1),
    default=0.95,
    show_default=True,
    help="The depth assurance rate to aim at.",
)
@click.option(
    "--smooth", is_flag=True, help="Give the contours rounder corners, for up to twice the vertices."
)
@click.option("--each", is_flag=True, help="Make a chart of each cell or file, in place of one of them all.")
@click.option(
    "--form",
    type=click.Choice(["gpkg", "pdf", "svg", "png"]),
    default="gpkg",
    show_default=True,
    help="The form of each chart, with --each.",
)
@options.together(_reading, options.device, options.report, options.overwrite)
@verb
def run(console: Console, form: str, **given: Any) -> None:
    """Compile a chart from S-57 cells, surveys or layers, and audit it."""
    from layermill.chart import api

    batches.expect(console, api.Chart.forms, several=given["each"])
    batches.finish(console, api.run(**given, progress=console.progress), form)


@chart.command(cls=_SeveralPaths)
@click.argument("chart", type=options.PATH)
@click.option(
    "--source",
    type=options.PATH,
    multiple=True,
    required=True,
    help="What the chart was made from: one or more.",
)
@click.option("--scale", type=_Scale(), help="The chart's scale, if it states none.")
@options.output("the findings, as .gpkg", required=False)
@_supersede
@options.together(_reading, options.report, options.overwrite)
@verb
def audit(console: Console, **given: Any) -> None:
    """Check any chart against its source. Exits 1 if a veto is broken."""
    from layermill.chart import api

    console.expect(api.Audit.forms)
    audited = api.audit(**given, progress=console.progress)
    console.finish(audited)
    if not audited.passed:
        raise InputError(f"{given['chart']}: fails its audit: {audited.faults}.")


@chart.command(cls=_SeveralPaths)
@click.argument("chart", type=options.PATH)
@click.option(
    "--survey", type=options.PATH, multiple=True, required=True, help="The new soundings: one or more."
)
@click.option("--scale", type=_Scale(), help="The chart's scale, if it states none.")
@options.output("the findings, as .gpkg or .png", required=False)
@options.together(_depths, options.running, options.report, options.overwrite)
@verb
def compare(console: Console, **given: Any) -> None:
    """List where a new survey is shoaler or much deeper than a chart, and its spikes."""
    from layermill.chart import api

    console.expect(api.Differences.forms)
    console.finish(api.compare(**given, progress=console.progress))


@chart.command()
@options.files("sources", "SOURCE")
@click.option(
    "--scale",
    type=_Scale(),
    multiple=True,
    required=True,
    help="The scale to compile at; repeat it to give each source its own.",
)
@options.output("the model file")
@_levels
@click.option("--steps", type=click.IntRange(min=3), default=600, show_default=True, help="Training steps.")
@options.together(_reading, options.seed, options.device, options.report, options.overwrite)
@verb
def train(console: Console, **given: Any) -> None:
    """Train the value network that --method learned uses."""
    from layermill.chart import api

    console.expect()
    console.finish(api.train(**given, progress=console.progress))
