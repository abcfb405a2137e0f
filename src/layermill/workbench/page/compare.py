"""The Two dates tab."""

from nicegui import ui

from layermill.workbench.page.parts import heading, hint
from layermill.workbench.page.screen import Screen
from layermill.workbench.tasks.compare import THEMES, CompareTask
from layermill.workbench.words import say

_FILES = {"before": "Before", "after": "After", "labels": "Labels, for land use from two images"}


def panel(screen: Screen, task: CompareTask) -> None:
    """Build the tab."""
    choices = task.choices
    heading(say("1. Say which file is which"))
    files = {
        name: ui.select(list(task.files), label=say(title), value=choices[name], clearable=name == "labels")
        for name, title in _FILES.items()
    }
    heading(say("2. Choose what to compare"))
    titles = {name: say(title) for name, title in THEMES.items()}
    theme = ui.radio(titles, value=choices["theme"]).props("inline dense")
    fields = {**files, "theme": theme}
    for field in fields.values():
        field.props("dense").on_value_change(
            lambda: screen.do(lambda: task.choose(**{name: each.value for name, each in fields.items()}))
        )
    heading(say("3. Keep the result"))
    hint(say("Swipe between the dates on the right, and judge each change on the Review tab."))
    screen.save_button(task, say("Save the changes"), task.save_result, lambda: task.change is not None)
