"""The Chart tab."""

from functools import partial

from nicegui import ui

from layermill.workbench.page.parts import heading, hint, on_enter, row
from layermill.workbench.page.screen import Screen
from layermill.workbench.tasks.chart import ChartTask
from layermill.workbench.words import say

_FORMS = {"chart.gpkg": "Save the layers", "chart.pdf": "Save a PDF"}


def panel(screen: Screen, task: ChartTask) -> None:
    """Build the tab."""
    heading(say("1. Choose the scale"))
    with row():
        scale = (
            ui.number(say("Scale"), value=task.scale, min=1, prefix="1:")
            .props("dense outlined")
            .classes("grow")
        )
        on_enter(scale, lambda: screen.do(task.set_scale, scale.value))
        screen.button(say("Make the chart"), lambda: task.set_scale(scale.value))
    screen.text(partial(_outcome, task), "count")
    heading(say("2. Click a sounding or a contour to lock it"))
    hint(
        say("Click it again to unlock it. To lock a sounding that was left out, show the source's soundings.")
    )
    screen.text(lambda: say("{count} locked", count=len(task.locks)), "locks")
    heading(say("3. Keep the result"))
    with row():
        for name, text in _FORMS.items():
            screen.save_button(
                task, say(text), partial(task.save_result, name), lambda: task.made is not None
            )
    hint(say("A compilation aid. Not for navigation."))


def _outcome(task: ChartTask) -> str:
    if task.made is None:
        return say("The chart will appear on the map.")
    counts = {"soundings": len(task.made.soundings), "findings": len(task.made.audit.findings)}
    return say("{soundings} soundings. The audit has passed, with {findings} findings.", **counts)
