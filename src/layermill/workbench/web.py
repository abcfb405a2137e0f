"""The web application: the page and its tiles, behind a guard. No address names a file."""

import secrets
import socket
from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, Path, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from nicegui import app, ui
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from layermill.report.figures import encode
from layermill.workbench.layers.painter import Tile
from layermill.workbench.page.layout import add_style, build_page
from layermill.workbench.page.start import StartPage
from layermill.workbench.picker import Picker
from layermill.workbench.words import choose_language, language
from layermill.workbench.worker import reported

_Zoom = Annotated[int, Path(ge=-30, le=30)]
_KEEP = {"Cache-Control": "private, max-age=86400, immutable"}
_FORGET = {"Cache-Control": "no-store"}


def serve(picker: Picker, listener: socket.socket, host: str, token: str, opened: Callable[[], None]) -> None:
    """Answer the browser until interrupted. `opened` is called whenever it asks for a page."""

    def begin(request: Request) -> None:
        opened()
        add_style()
        if language() is None:
            choose_language("zh" if request.headers.get("accept-language", "").startswith("zh") else "en")

    @ui.page("/")
    def page(request: Request) -> None:
        begin(request)
        if picker.bench is None:
            StartPage(picker)
        else:
            build_page(picker.bench)

    @ui.page("/files")
    def files(request: Request) -> None:
        begin(request)
        StartPage(picker)

    @app.get("/photos/{version}/{row}")
    def photo(version: int, row: Annotated[int, Path(ge=0)]) -> Response:
        task: Any = picker.bench and picker.bench.tasks.get("photos")
        if not (task and task.session and id(task) == version and row < len(task.names)):
            return Response(status_code=HTTPStatus.NO_CONTENT, headers=_FORGET)
        return Response(encode(task.session.thumbnail(row), "jpeg"), media_type="image/jpeg", headers=_KEEP)

    @app.get("/tiles/{layer}/{version}/{zoom}/{across}/{down}")
    def tile(layer: int, version: int, zoom: _Zoom, across: int, down: int) -> Response:
        with reported("Drawing a layer", picker.tell):
            if painter := picker.bench and picker.bench.painter(layer):
                content, form = painter.encoded(Tile(zoom, across, down))
                return Response(
                    content, media_type=form, headers=_KEEP if version == painter.number else _FORGET
                )
        return Response(status_code=HTTPStatus.NO_CONTENT, headers=_FORGET)

    @app.get("/labels/{layer}/{zoom}/{across}/{down}")
    def labels(layer: int, zoom: _Zoom, across: int, down: int) -> Response:
        painter = picker.bench and picker.bench.painter(layer)
        return JSONResponse(painter.labels(Tile(zoom, across, down)) if painter else [])

    outer = FastAPI(openapi_url=None)
    ui.run_with(
        outer,
        mount_path=f"/{token}",
        title="layermill",
        favicon="🗺️",
        tailwind=False,
        binding_refresh_interval=None,
        reconnect_timeout=30,
        gzip_middleware_factory=None,
        show_welcome_message=False,
    )
    config = uvicorn.Config(Guard(outer, host, token), log_level="warning", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])


class Guard:
    """Lets through only requests for our own host, from our own page, whose path starts with the token.

    The host stops a web site that points its name at this computer. A cookie would not do for the token,
    as browsers send it to every port.
    """

    def __init__(self, inner: ASGIApp, host: str, token: str) -> None:
        self._inner, self._host, self._token = inner, host, token.encode()
        # Vue compiles its templates in the browser, and NiceGUI's page has inline scripts.
        policy = f"default-src 'self' ws://{host} data: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"
        self._headers = [
            (b"content-security-policy", policy.encode()),
            (b"referrer-policy", b"no-referrer"),
            (b"x-content-type-options", b"nosniff"),
        ]

    def _admits(self, scope: Scope) -> bool:
        headers, own = Headers(scope=scope), f"http://{self._host}"
        token = scope["path"][1:].partition("/")[0].encode(errors="replace")
        from_here = headers.get("host") == self._host and headers.get("origin", own) == own
        return from_here and secrets.compare_digest(token, self._token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *self._headers]
            await send(message)

        if scope["type"] == "lifespan" or self._admits(scope):
            await self._inner(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            refusal = PlainTextResponse("Open the whole address that `layermill view` printed.", 403)
            await refusal(scope, receive, send)
