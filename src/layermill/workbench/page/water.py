"""The Water tab."""

from functools import partial

from nicegui import ui

from layermill.water.sheet.palette import Cluster
from layermill.workbench.page.parts import RELEASE_THE_KEYS, choice, heading, hint, row, set_chosen, swatch
from layermill.workbench.page.screen import Screen
from layermill.workbench.page.tools import tools
from layermill.workbench.tasks.water import WaterTask
from layermill.workbench.words import say

#: Each tool's caption and what it does.
_TOOLS = {
    "trace": ("Trace", "Click along a line. Double-click or press Enter to finish, and Escape to give up."),
    "fill": ("Fill", "Click inside an outline, or on a missed line."),
    "erase": ("Erase", "Click a branch or a lake, or draw a box."),
    "remove": ("Remove a mark", "Click one of your marks to take it back."),
    "ink": ("This ink everywhere", "Click an ink to make it water on the whole sheet."),
}


def panel(screen: Screen, task: WaterTask) -> None:
    """Build the tab."""
    heading(say("1. Mend what is wrong"))
    tools(screen, task, {name: say(caption) for name, (caption, _) in _TOOLS.items()})
    screen.text(lambda: say(_TOOLS[task.tool][1]), "hint")
    with ui.expansion(say("Colours that are water everywhere")).props("dense"):
        screen.part(lambda: len(task.clusters), partial(_swatches, screen, task), "clusters")
    black = ui.switch(say("No streams in black"), value=task.without_black).props("dense")
    black.on_value_change(lambda event: screen.do(task.leave_out_black, event.value))
    black.on("click", js_handler=RELEASE_THE_KEYS)  # or the Enter that ends a trace would turn it back
    heading(say("2. Keep the result"))
    with row("wrap"):
        screen.save_button(task, say("Save the layers"), task.save_result, lambda: task.found is not None)
        screen.save_button(task, say("Save training tiles"), task.save_tiles, lambda: task.found is not None)


def _swatches(screen: Screen, task: WaterTask, count: int) -> None:
    if not count:
        hint(say("The sheet's colours will appear here."))
    for position, cluster in enumerate(task.clusters):
        _swatch(screen, task, position, cluster)


def _swatch(screen: Screen, task: WaterTask, position: int, cluster: Cluster) -> None:
    """The row outlasts its tick, since a quick second click on a row that was made anew would be lost."""

    def tick(is_water: bool) -> None:
        box.name = "check_box" if is_water else "check_box_outline_blank"
        set_chosen(line, is_water)

    with choice(partial(screen.do, task.switch, cluster.number)) as line:
        box = ui.icon("check_box", size="18px")
        swatch(cluster.colour).classes("wide")
        ui.label(f"{cluster.number}. {say(cluster.role)}").classes("grow")
        hint(f"{cluster.share:.1%}")
    screen.follow(line, lambda: task.clusters[position].water, tick)
