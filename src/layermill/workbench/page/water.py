"""The Water tab."""

from functools import partial

from nicegui import ui

from layermill.water.sheet.palette import Cluster
from layermill.workbench.page.screen import Screen, heading, hint, row, swatch
from layermill.workbench.page.tools import tools
from layermill.workbench.tasks.water import WaterTask


def panel(screen: Screen, task: WaterTask) -> None:
    heading("1. Tick the colours that are water")
    screen.part(lambda: task.clusters, partial(_swatches, screen, task), "clusters")
    heading("2. Click or box what is still wrong")
    tools(screen, task, {"water": "Water", "not water": "Not water"})
    heading("3. Keep the result")
    with row():
        for text, action in (("Save the layers", task.save_result), ("Save training tiles", task.save_tiles)):
            save = screen.button(text, action, icon="save")
            screen.follow(save, lambda: task.found is not None, save.set_enabled)


def _swatches(screen: Screen, task: WaterTask, clusters: list[Cluster]) -> None:
    if not clusters:
        hint("The sheet's colours will appear here.")
    for cluster in clusters:
        with row("choice" + " chosen" * cluster.water).on("click", partial(screen.do, task.switch, cluster)):
            ui.icon("check_box" if cluster.water else "check_box_outline_blank", size="18px")
            swatch(cluster.colour).classes("wide")
            ui.label(f"{cluster.number}. {cluster.role}").classes("grow")
            hint(f"{cluster.share:.1%}")
