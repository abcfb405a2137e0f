"""One open page: what only it knows, and how its parts follow the bench."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from nicegui import ui

from layermill.workbench.bench import Bench
from layermill.workbench.layers.painter import Finding
from layermill.workbench.page.canvas import Canvas
from layermill.workbench.worker import reported

State = TypeVar("State")


class Screen:
    """Every part of the page is a function of some state, and is made again when that state differs."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.canvas = bench, Canvas()
        self.findings: list[tuple[str, Finding]] | None = None
        self.drag_draws_box = False
        self._followers: list[tuple[ui.element, Callable[[], None]]] = []
        self._loop, self._due = asyncio.get_running_loop(), False
        bench.listeners.append(self.changed)
        ui.context.client.on_delete(lambda: bench.listeners.remove(self.changed))

    def changed(self) -> None:
        """Any thread may call this."""
        if not self._due and not self._loop.is_closed():
            self._due = True
            self._loop.call_soon_threadsafe(self._catch_up)

    def _catch_up(self) -> None:
        self._due = False
        for owner, follow in tuple(self._followers):
            if not owner.is_deleted:
                with reported("Showing a part of the page", self.bench.tell):
                    follow()
        self._followers = [follower for follower in self._followers if not follower[0].is_deleted]

    def follow(self, owner: ui.element, state: Callable[[], State], apply: Callable[[State], Any]) -> None:
        """Call `apply` now, and whenever the state has changed for as long as `owner` is on the page."""
        last = state()

        def check() -> None:
            nonlocal last
            if (now := state()) != last:
                apply(last := now)

        self._followers.append((owner, check))
        apply(last)

    def part(self, state: Callable[[], State], build: Callable[[State], Any], classes: str = "") -> None:
        container = ui.element().classes(f"part {classes}")

        def rebuild(now: State) -> None:
            container.clear()
            with container:
                build(now)

        self.follow(container, state, rebuild)

    def text(self, state: Callable[[], str], classes: str = "") -> None:
        label = ui.label().classes(classes)
        self.follow(label, state, label.set_text)

    def do(self, action: Callable[..., Any], *arguments: Any) -> None:
        """Act for the user. A failure, such as a full disk, shows in the page."""
        with reported("That", self.bench.tell):
            action(*arguments)
        self.bench.changed()

    def button(
        self, text: str, action: Callable[..., Any], *arguments: Any, icon: str | None = None
    ) -> ui.button:
        return ui.button(text, icon=icon, on_click=lambda: self.do(action, *arguments)).props(
            "no-caps outline dense"
        )

    def save_button(
        self, task: Any, text: str, action: Callable[[], Any], is_ready: Callable[[], bool]
    ) -> None:
        """Add a button that saves a result. After Cancel the map lags the clicks, so it waits for Go on."""
        button = self.button(text, action, icon="save")
        self.follow(button, lambda: is_ready() and not task.worker.cancelled, button.set_enabled)
