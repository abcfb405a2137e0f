"""What can go wrong, in words for the user: one line with the file, the cause and the fix.

A message names an option as Python spells it, in backticks: `max_gap`, `positive='up'`, `overwrite=True`.
The command line respells these as its flags.
"""

import re
import sys
from collections.abc import Callable, Iterable
from importlib.util import find_spec

_OPTION = re.compile(r"`([a-z][a-z0-9_]*)(?:=([^`]+))?`")


class LayermillError(Exception):
    """Any failure that the user can mend."""


class InputError(LayermillError, ValueError):
    """The data cannot be used as it is."""


class OptionError(LayermillError, ValueError):
    """An option has a wrong value, or options contradict each other."""


class Cancelled(LayermillError):
    """The progress callback asked to stop."""


class ClusterLost(LayermillError):
    """The scheduler no longer answers."""


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Refuse, naming the install command, if an optional dependency is missing.

    Parameters
    ----------
    module : str
        The module that must be importable.
    extra : str
        The extra of layermill that brings it.
    purpose : str
        What needs it, as the subject of the message.
    """
    if find_spec(module) is None:
        python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
        raise LayermillError(f'{purpose} needs {module}. Run: {python} -m pip install "layermill[{extra}]"')


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join names with commas for a message. Past the first `most`, only their number is given."""
    words = [str(name) for name in names]
    if not words:
        return "none"
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def respelt(message: str, spell: Callable[[str, str | None], str]) -> str:
    """Replace each option in a message by ``spell(name, value)``. The value is None if it gives none."""
    return _OPTION.sub(lambda option: spell(option[1], option[2] and option[2].strip("'\"")), message)


def one_line(error: BaseException) -> str:
    """Give a library's own account of a failure, fit for the middle of a message."""
    return " ".join(str(error.__cause__ or error).split()).rstrip(".")
