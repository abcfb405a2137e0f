"""Running the layermill command from QGIS, with its progress and a way to cancel."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
import threading
from typing import IO, Any

from qgis.core import QgsProcessingException

#: QGIS points these at its own Python and its own GDAL.
_QGIS_VARIABLES = ("PYTHON", "GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_", "GEOTIFF_CSV", "QT_")
_PROGRESS = re.compile(r"(?P<stage>.+): (?P<percent>\d+)%")
_POLL_S = 0.2


def run_command(python: str, arguments: list[str], feedback: Any) -> str | None:
    """Run layermill in its own environment. Return what it prints, or None if the user cancels."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_QGIS_VARIABLES)}
    environment.update(PYTHONUTF8="1", LAYERMILL_PROGRESS_SECONDS=str(_POLL_S))
    feedback.pushCommandInfo(subprocess.list2cmdline(["layermill", *arguments]))
    messages: list[str] = []
    with tempfile.TemporaryFile() as printed:
        try:
            process = subprocess.Popen(
                [python, "-m", "layermill", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                env=environment,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise QgsProcessingException(
                f"{python} cannot be started. Run 'layermill qgis' again, and install what it writes."
            ) from error
        relay = threading.Thread(target=_relay, args=(process.stderr, feedback, messages))
        relay.start()
        while relay.is_alive():
            relay.join(_POLL_S)
            if feedback.isCanceled():
                process.terminate()
        status = process.wait()
        printed.seek(0)
        summary = printed.read().decode("utf-8", "replace")
    if feedback.isCanceled():
        return None
    feedback.pushConsoleInfo(summary)
    if status:
        raise QgsProcessingException(messages[-1] if messages else f"layermill ended with status {status}.")
    return summary


def _relay(stream: IO[str], feedback: Any, messages: list[str]) -> None:
    stage = None
    for line in map(str.strip, stream):
        progress = _PROGRESS.fullmatch(line)
        if progress is None:
            messages.append(line)
            (feedback.pushWarning if line.startswith("Warning:") else feedback.pushInfo)(line)
            continue
        if progress["stage"] != stage:
            stage = progress["stage"]
            feedback.setProgressText(stage)
        feedback.setProgress(int(progress["percent"]))
