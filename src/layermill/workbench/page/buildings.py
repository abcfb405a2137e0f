"""The Buildings tab."""

from functools import partial

from nicegui import ui

from layermill.workbench.page.parts import heading, hint, labelled
from layermill.workbench.page.screen import Screen
from layermill.workbench.page.tools import tools
from layermill.workbench.tasks.buildings import BuildingsTask
from layermill.workbench.words import say


def panel(screen: Screen, task: BuildingsTask) -> None:
    heading(say("1. Set the least confidence"))
    slider = (
        ui.slider(min=0, max=1, step=0.01, value=task.min_confidence).props("dense").classes("confidence")
    )
    labelled(slider, say("Least confidence")).on_value_change(
        lambda event: screen.do(task.set_confidence, event.value)
    )
    screen.text(partial(_count, task), "count")
    heading(say("2. Click or box footprints"))
    tools(screen, task, {"accepted": say("Accept"), "rejected": say("Reject"), "cleared": say("Clear")})
    screen.text(
        lambda: say("{accept} accepted, {reject} rejected", **{k: len(v) for k, v in task.verdicts.items()}),
        "verdicts",
    )
    hint(say("Your verdicts are saved as labels for fine-tuning. The command for that then appears below."))
    heading(say("3. Keep the result"))
    screen.save_button(task, say("Save the footprints"), task.save_result, lambda: task.found is not None)


def _count(task: BuildingsTask) -> str:
    if task.found is None:
        return say("The footprints will appear on the map.")
    counts = {"kept": len(task.selected), "count": len(task.found.confidence)}
    return say("At {level:.2f}: {kept:,} of {count:,} candidates", level=task.min_confidence, **counts)
