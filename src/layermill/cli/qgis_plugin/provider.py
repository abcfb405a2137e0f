"""The group in the Processing toolbox."""

from __future__ import annotations

import json
from pathlib import Path

from qgis.core import QgsApplication, QgsProcessingProvider

from .algorithm import Verb


class Provider(QgsProcessingProvider):
    """One algorithm for each command in ``commands.json``, which `layermill qgis` writes."""

    def id(self) -> str:
        return "layermill"

    def name(self) -> str:
        return "layermill"

    def loadAlgorithms(self) -> None:
        described = json.loads(Path(__file__).with_name("commands.json").read_text("utf-8"))
        for command in described["commands"]:
            self.addAlgorithm(Verb(described["python"], command))


class Plugin:
    """Adds the provider when QGIS or qgis_process starts."""

    provider: Provider | None = None

    def initProcessing(self) -> None:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        QgsApplication.processingRegistry().removeProvider(self.provider)
