"""The library's messages name options as Python spells them. The command line shows them as flags."""

from layermill.errors import respelt


def as_flags(message: str) -> str:
    """Respell the options in a message.

    Examples
    --------
    >>> as_flags("Give `max_gap`, `positive='up'`, `overwrite=True` or `align=False`.")
    'Give --max-gap, --positive up, --overwrite or --no-align.'
    """
    return respelt(message, _flag)


def _flag(keyword: str, value: str | None) -> str:
    name = keyword.replace("_", "-")
    if value == "False":
        return f"--no-{name}"
    if value in (None, "True"):
        return f"--{name}"
    return f"--{name} {value}"
