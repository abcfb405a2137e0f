"""`view`: serve the workbench to one user on this computer."""

import logging
import os
import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from layermill.errors import LayermillError, require_extra
from layermill.gis.raster.options import ReadOptions
from layermill.gis.verbs import verb

if TYPE_CHECKING:
    from layermill.gis.files import PathLike

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"


@verb
def view(
    files: "PathLike | Sequence[PathLike]" = (),
    *,
    port: int = 0,
    browser: bool = True,
    work: "PathLike | None" = None,
    model: "PathLike | None" = None,
    scale: Sequence[float] | None = None,
    encoding: str | None = None,
    announce: Callable[[str], object] = log.warning,
    **reading: Unpack[ReadOptions],
) -> None:
    """Show rasters and vector files in the browser until interrupted. A process can do this once.

    Parameters
    ----------
    files : path or list of paths, optional
        Images, maps, layers and results. With none, or with one folder, the page lets you pick from it.
    port : int
        The port on 127.0.0.1. The default, 0, is any free one.
    browser : bool
        Open the page in the default browser.
    work : path, optional
        The folder that keeps the clicks. The default is ``layermill-work``.
    model : path, optional
        A model for the water or buildings workflow.
    scale : sequence of float, optional
        The segmentation scales of land use's slider.
    announce : callable
        Called with the page's address, which holds its secret token.

    Examples
    --------
    >>> layermill.workbench.view(["scene.tif", "map.gpkg"])  # doctest: +SKIP
    """
    require_extra("nicegui", "view", "layermill view")
    with _listening(port) as listener, ExitStack() as until_opened, suppress(KeyboardInterrupt):
        host, token = f"{LOOPBACK}:{listener.getsockname()[1]}", secrets.token_urlsafe(24)
        # The browser starts, and its request waits at the socket, while the libraries load.
        announce(address := f"http://{host}/{token}/")
        if browser:
            signpost = until_opened.enter_context(_signpost(address))
            threading.Thread(target=webbrowser.open, args=[signpost.as_uri()], daemon=True).start()

        from layermill.workbench.folder import default_work
        from layermill.workbench.picker import Picker
        from layermill.workbench.workspace import Options

        paths = [Path(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
        folder = default_work() if work is None else Path(work)
        options = Options(folder, Path(model) if model else None, scale, encoding, reading)
        picker = Picker(paths, options)
        with _warnings_to(picker.tell):
            picker.start()

            from layermill.workbench.web import serve

            serve(picker, listener, host, token, until_opened.close)


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise LayermillError(
            f"Port {port} cannot be used ({cause}). Choose another, or leave out `port`."
        ) from error


@contextmanager
def _signpost(address: str) -> Iterator[Path]:
    """A page that only this user can read, which leads on to the address.

    Every user of a computer can read a browser's command line, so the token must not be on it.
    The page lies in the home folder, since a sandboxed browser sees neither /tmp nor hidden folders.
    """
    home = Path.home() if os.access(Path.home(), os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="layermill-", dir=home, ignore_cleanup_errors=True) as folder:
        page = Path(folder, "open.html")
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={address}">')
        yield page


class _Forward(logging.Handler):
    def __init__(self, tell: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        self._tell(record.getMessage())


@contextmanager
def _warnings_to(tell: Callable[[str], None]) -> Iterator[None]:
    library, handler = logging.getLogger("layermill"), _Forward(tell)
    library.addHandler(handler)
    try:
        yield
    finally:
        library.removeHandler(handler)
