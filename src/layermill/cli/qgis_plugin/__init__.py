"""The QGIS plugin. It runs in QGIS's own Python, which may be old, and imports nothing of layermill."""

from __future__ import annotations

from typing import Any


def classFactory(iface: Any) -> Any:
    """Make the plugin, as QGIS asks of each one."""
    from .provider import Plugin

    return Plugin()
