"""The `layermill` command. Nothing heavy is imported until a verb runs."""

import gc
import io
import sys
import threading
from importlib import import_module
from typing import Any

import click

from layermill import __version__
from layermill.cli.flags import as_flags
from layermill.errors import LayermillError, OptionError

_COMMANDS = ("demo", "info", "view", "qgis", "landuse", "chart", "water", "buildings", "scenes")
_STARTING_S = 3.0


def _collect_from_now_on() -> None:
    gc.freeze()  # all so far is mostly modules, and searching it would stop every thread for 0.15 s
    gc.enable()


class _Layermill(click.Group):
    """Loads `cli/NAME.py` for the command NAME, and turns errors into one line and an exit status."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the whole process, sparing a small command the third of its time that finds no garbage."""
        if not kwargs.get("standalone_mode", True):  # the process is the caller's
            return super().__call__(*args, **kwargs)
        gc.disable()  # imports make a million objects that all stay
        started = threading.Timer(_STARTING_S, _collect_from_now_on)
        started.daemon = True
        started.start()
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()  # or Python searches them all again as it exits

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return (
            getattr(import_module(f"layermill.cli.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None
        )

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, pipes lack most characters
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except LayermillError as error:
            failure = click.UsageError if isinstance(error, OptionError) else click.ClickException
            raise failure(as_flags(str(error))) from error
        except MemoryError as error:
            raise click.ClickException("Out of memory. Lower --jobs, or take a part with --area.") from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(f"{error.filename or 'A file'}: {error.strerror or error}.") from error


@click.group(
    cls=_Layermill, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="layermill")
def main() -> None:
    """Turn imagery, old maps, depth surveys and field photos into finished GIS layers."""
