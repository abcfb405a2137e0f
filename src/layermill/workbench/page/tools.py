"""The choice of what a click or a box on the map means."""

from typing import Any

from nicegui import ui

from layermill.workbench.page.screen import Screen
from layermill.workbench.words import say


def tools(screen: Screen, task: Any, choices: dict[str, str]) -> None:
    """`choices` gives each value of `task.tool` its caption."""
    toggle = ui.toggle(choices, value=task.tool).props("no-caps unelevated dense").classes("tools")
    toggle.on_value_change(lambda event: screen.do(task.set_tool, event.value))
    screen.follow(toggle, lambda: task.tool, toggle.set_value)
    switch = ui.switch(say("Drag draws a box (or hold Shift)"), value=screen.drag_draws_box).props("dense")
    switch.on_value_change(lambda event: screen.do(setattr, screen, "drag_draws_box", event.value))
