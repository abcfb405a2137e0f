"""How large an input may be. Each limit lies well above real use."""

import zipfile
from pathlib import Path
from typing import IO

from layermill.errors import InputError

MAX_PIXELS = 20_000_000_000
MAX_BANDS = 4096
MAX_FEATURES = 20_000_000
MAX_VERTICES = 200_000_000
MAX_UNPACKED_BYTES = 8_000_000_000


def check_limit(source: object, count: float, limit: int, what: str) -> None:
    """Refuse an input that is past a limit.

    Parameters
    ----------
    source : object
        The input's name, for the message.
    count : float
        How much it holds.
    limit : int
        The most that it may hold.
    what : str
        What is counted, such as ``'pixels'``.
    """
    if count > limit:
        raise InputError(f"{source}: is past the limit of {limit:,} {what}. Split it into smaller parts.")


def check_size(path: Path) -> None:
    """Refuse a file that is too large to read whole. A zip file counts by the sizes that it declares."""
    check_limit(path, path.stat().st_size, MAX_UNPACKED_BYTES, "bytes")
    if path.is_file() and zipfile.is_zipfile(path):
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        except zipfile.BadZipFile:
            return  # its reader will say what is wrong
        check_limit(path, size, MAX_UNPACKED_BYTES, "bytes unpacked")


def check_stream(path: Path, stream: IO[bytes]) -> None:
    """Refuse a compressed stream that unpacks too large. It declares no size, so it is read through."""
    size = 0
    while block := stream.read(2**24):
        size += len(block)
        check_limit(path, size, MAX_UNPACKED_BYTES, "bytes unpacked")
