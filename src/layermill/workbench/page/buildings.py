"""The Buildings tab."""

from functools import partial

from nicegui import ui

from layermill.workbench.page.screen import Screen, heading, hint
from layermill.workbench.page.tools import tools
from layermill.workbench.tasks.buildings import BuildingsTask


def panel(screen: Screen, task: BuildingsTask) -> None:
    heading("1. Set the least confidence")
    slider = (
        ui.slider(min=0, max=1, step=0.01, value=task.min_confidence).props("dense").classes("confidence")
    )
    slider.on_value_change(lambda event: screen.do(task.set_confidence, event.value))
    screen.text(partial(_count, task), "count")
    heading("2. Click or box footprints")
    tools(screen, task, {"accepted": "Accept", "rejected": "Reject", "cleared": "Clear"})
    screen.text(lambda: "{} accepted, {} rejected".format(*map(len, task.verdicts.values())), "verdicts")
    hint("Your verdicts are saved as labels for fine-tuning. The command for that then appears below.")
    heading("3. Keep the result")
    save = screen.button("Save the footprints", task.save_result, icon="save")
    screen.follow(save, lambda: task.found is not None, save.set_enabled)


def _count(task: BuildingsTask) -> str:
    if task.found is None:
        return "The footprints will appear on the map."
    return (
        f"At {task.min_confidence:.2f}: {len(task.selected):,} of {len(task.found.confidence):,} candidates"
    )
