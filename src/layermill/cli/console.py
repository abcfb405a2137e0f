"""What every verb does around its library call: check outputs first, show progress, save, print."""

import json
import logging
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

from layermill.cli import options
from layermill.cli.flags import as_flags

#: Four digits of a longitude would be kilometres out.
_COORDINATES = ("x", "y", "lon", "lat", "longitude", "latitude", "bounds")


@dataclass
class Console:
    """One command's dealings with the user. Results go to stdout, all else to stderr."""

    inputs: list[Path]
    output: Path | None
    report: Path | None
    overwrite: bool
    as_json: bool
    progress: Callable[[str, float], None] | None
    verbose: bool = False
    quiet: bool = False

    def expect(self, suffixes: Collection[str] = ()) -> None:
        """Refuse a bad `-o` before the work starts. Without `suffixes`, it is a model."""
        from layermill.gis.files import check_output

        if self.output is None:
            return
        check_output(self.output, suffixes, overwrite=self.overwrite, inputs=self.inputs)
        if not suffixes:
            from layermill.learn.modelfile import check_model_name

            check_model_name(self.output)

    def finish(self, result: Any) -> None:
        """Save a result and its `report()` where asked, and tell of its `summary()`."""
        page = result.report() if self.report is not None else None
        if self.output is not None:
            result.save(self.output, overwrite=self.overwrite)
        if page is not None:
            page.save(self.report, overwrite=self.overwrite)
        self.tell(result.summary())

    def tell(self, summary: Mapping[str, Any]) -> None:
        """End a workflow's verb with a few sentences. `-v` puts every figure before them."""
        from layermill.cli.briefs.telling import brief
        from layermill.gis.files import to_json

        paths = {"output": self.output, "report": self.report}
        written = {name: str(path) for name, path in paths.items() if path}
        if self.as_json:
            self.show({**summary, **written})
            return
        if self.quiet and written:  # with nothing written, the sentences are the result
            return
        if self.verbose:
            self.show(summary)
            click.echo(file=sys.stdout)
        *_, workflow, verb_name = click.get_current_context().command_path.split()
        lines = [as_flags(line) for line in brief(workflow, verb_name, json.loads(to_json(summary)))]
        closing = [f"Wrote {' and '.join(written.values())}."] if written else []
        closing += [] if self.verbose or self.quiet else ["Add -v or --json for every figure."]
        click.echo("\n".join([*lines, " ".join(closing)]).rstrip(), file=sys.stdout)

    def say(self, summary: Mapping[str, Any], lines: list[str]) -> None:
        """End a command that is no workflow's verb with its own lines, or with its summary as JSON."""
        if self.as_json:
            self.show(summary)
        elif not self.quiet:
            click.echo("\n".join(lines))

    def show(self, summary: Mapping[str, Any] | list[Mapping[str, Any]]) -> None:
        """Print a summary, or several, as text or as JSON."""
        from layermill.gis.files import to_json
        from layermill.report.units import in_own_units

        if self.as_json:
            text = to_json(summary, indent=2, ascii_only=(sys.stdout.encoding or "").lower() != "utf-8")
        else:
            parts = summary if isinstance(summary, list) else [summary]
            text = "\n\n".join("\n".join(_lines(in_own_units(part))) for part in parts)
        click.echo(as_flags(text), file=sys.stdout)


def _text(value: Any, key: str = "") -> str:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return ", ".join(_text(part, key) for part in value) or "none"
    if value is None or value != value:
        return "-"
    if isinstance(value, float):
        digits = 9 if key in _COORDINATES else 4
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.{digits}g}"
    return str(value)


def _lines(summary: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """A summary as text: nested mappings are indented, and a list of mappings is a table."""
    for key, value in summary.items():
        name = f"{indent}{str(key).replace('_', ' ')}:"
        if isinstance(value, Mapping):
            yield name
            yield from _lines(value, indent + "  ")
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            yield name
            yield from (f"{indent}  {row}" for row in _table(value))
        elif key == "confusion" and value and "classes" in summary:
            yield f"{name} true classes in rows, mapped ones in columns"
            yield from (f"{indent}  {row}" for row in _confusion(value, summary["classes"]))
        elif isinstance(value, list) and value and isinstance(value[0], list):
            yield name
            yield from (f"{indent}  " + " ".join(f"{_text(cell):>7}" for cell in row) for row in value)
        else:
            yield f"{name} {_text(value, key)}"


def _table(rows: list[Mapping[str, Any]]) -> Iterator[str]:
    headings = [key.replace("_", " ") for key in rows[0]]
    return _aligned([headings, *([_text(row.get(key), key) for key in rows[0]] for row in rows)])


def _confusion(counts: list[list[float]], classes: list[Any]) -> Iterator[str]:
    names = [str(each["class"] if isinstance(each, Mapping) else each) for each in classes]
    rows = ([name, *map(_text, row)] for name, row in zip(names, counts, strict=False))
    return _aligned([["", *names], *rows])


def _aligned(cells: list[list[str]]) -> Iterator[str]:
    from rich.cells import cell_len, set_cell_size

    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return ("  ".join(map(set_cell_size, row, widths)).rstrip() for row in cells)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up now, because a progress bar redirects it.
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + as_flags(record.getMessage()), file=sys.stderr)


@contextmanager
def _messages(level: int) -> Iterator[None]:
    log, handler = logging.getLogger("layermill"), _Messages()
    log.setLevel(level)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, float], None]]:
    from rich.console import Console as Terminal
    from rich.progress import Progress

    with Progress(console=Terminal(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda stage, done: bar.update(task, description=stage, completed=done, total=1.0001)


def _progress_lines() -> Callable[[str, float], None]:
    """For logs: a line at most every ten seconds, or as often as the QGIS plugin asks."""
    from time import monotonic

    last = monotonic()
    interval_s = float(os.environ.get("LAYERMILL_PROGRESS_SECONDS", 10))

    def tell(stage: str, done: float) -> None:
        nonlocal last
        if monotonic() - last > interval_s:
            last = monotonic()
            click.echo(f"{stage}: {done:.0%}", err=True)

    return tell


@contextmanager
def _resuming(output: Path, inputs: list[Path], given: dict[str, Any], remote: Any) -> Iterator[Any]:
    """Keep finished tiles beside the output until it is written, for a repeat of the same command."""
    from layermill.gis.resuming import Resuming, fingerprint

    choices = {name: value for name, value in given.items() if name != "jobs"}
    key = click.get_current_context().command.name, choices, fingerprint(inputs, output)
    folder = output.absolute().parent / f".{output.absolute().name}.resume"
    with Resuming(folder, key, executor=remote) as executor:
        yield executor
    if executor.reused:
        logging.getLogger("layermill").info("Reused %d finished parts of an earlier run.", executor.reused)


def _precompiling(output: Path | None, given: dict[str, Any]) -> AbstractContextManager[None]:
    from layermill.cli.precompiling.pool import precompiling
    from layermill.gis.parallel.runner import Runner

    words = {*click.get_current_context().command_path.split(), *(name for name in given if given[name])}
    extension = {output.suffix.lower()} if output else set()
    return precompiling(words | extension, helpers=Runner(given.get("jobs")).threads - 1)


def verb(function: Callable[..., None]) -> Any:
    """Add `--json -v -q` to a command, and hand it a `Console` in place of those and the output options."""

    @wraps(function)
    def command(*, as_json: bool, verbose: bool, quiet: bool, **given: Any) -> None:
        from layermill.gis.files import check_output
        from layermill.gis.parallel.remote import cluster

        output, report = given.pop("output", None), given.pop("report", None)
        overwrite = given.pop("overwrite", False)
        values = [
            part for value in given.values() for part in (value if isinstance(value, tuple) else [value])
        ]
        inputs = [value for value in values if isinstance(value, Path)]
        options.share_layer(given, inputs)
        if report is not None:
            check_output(report, (".html", ".htm"), overwrite=overwrite, inputs=inputs)
        with ExitStack() as stack:
            stack.enter_context(
                _messages(logging.ERROR if quiet else logging.DEBUG if verbose else logging.INFO)
            )
            stack.enter_context(_precompiling(output, given))
            progress = None
            if not quiet:
                progress = stack.enter_context(_progress_bar()) if sys.stderr.isatty() else _progress_lines()
            if "scheduler" in given:
                address = given.pop("scheduler")
                remote = stack.enter_context(cluster(address)) if address else None
                given["executor"] = (
                    stack.enter_context(_resuming(output, inputs, given, remote)) if output else remote
                )
            function(Console(inputs, output, report, overwrite, as_json, progress, verbose, quiet), **given)

    return options.talking(command)
