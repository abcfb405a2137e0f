"""The library's messages name options as Python spells them. The command line shows them as flags."""

import re

_OPTION = re.compile(r"`([a-z][a-z0-9_]*)(?:=([^`]+))?`")


def as_flags(message: str) -> str:
    """Respell the options in a message.

    Examples
    --------
    >>> as_flags("Give `max_gap`, `positive='up'`, `overwrite=True` or `align=False`.")
    'Give --max-gap, --positive up, --overwrite or --no-align.'
    """
    return _OPTION.sub(_flag, message)


def _flag(option: re.Match[str]) -> str:
    name = option[1].replace("_", "-")
    value = option[2]
    if value == "False":
        return f"--no-{name}"
    if value in (None, "True"):
        return f"--{name}"
    return f"--{name} " + value.strip("'\"")
