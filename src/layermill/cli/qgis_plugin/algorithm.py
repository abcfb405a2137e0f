"""One of layermill's verbs as a Processing algorithm."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis import core

from .parameters import FOLDER, fields_for
from .running import run_command

_OUTPUT_KINDS = ("output", "report", "output folder")


class Verb(core.QgsProcessingAlgorithm):
    """Turns the dialog's values into a command, runs it with `python`, and loads the result."""

    def __init__(self, python: str, command: dict[str, Any]) -> None:
        super().__init__()
        self._python = python
        self._command = command
        self._words = command["words"]
        self._results: dict[str, str] = {}

    def createInstance(self) -> Verb:
        return Verb(self._python, self._command)

    def name(self) -> str:
        return "_".join(self._words)

    def displayName(self) -> str:
        return " ".join(self._words).capitalize()

    def groupId(self) -> str:
        return self._words[0] if len(self._words) > 1 else ""

    def group(self) -> str:
        return self.groupId().capitalize()

    def shortHelpString(self) -> str:
        return self._command["help"]

    def initAlgorithm(self, configuration: Any = None) -> None:
        for option in self._command["parameters"]:
            for field in fields_for(option):
                self.addParameter(field)
        self.addOutput(core.QgsProcessingOutputString("SUMMARY", "Summary"))

    def processAlgorithm(self, values: dict[str, Any], context: Any, feedback: Any) -> dict[str, str]:
        arguments = list(self._words)
        outputs = {}
        layer_names: list[str] = []
        for option in self._command["parameters"]:
            texts = self._texts(option, values, context, layer_names)
            if option["kind"] in _OUTPUT_KINDS and texts:
                outputs[option["name"]] = texts[0]
            is_bare = option["kind"] == "boolean" or not option["flag"]
            arguments += texts if is_bare else [f"{option['flag']}={text}" for text in texts]
        if layer_names and self.parameterDefinition("LAYER") and not values.get("LAYER"):
            arguments.append(f"--layer={layer_names[0]}")
        if outputs:
            arguments.append("--overwrite")  # the dialog has asked
        summary = run_command(self._python, arguments, feedback)
        if summary is None:
            return {}
        self._results = {**outputs, "SUMMARY": summary}
        return self._results

    def postProcessAlgorithm(self, context: Any, feedback: Any) -> dict[str, str]:
        """Open the result here, since Processing would open it without the styles that it holds."""
        for source, name in _layers_in(Path(self._results.get("OUTPUT", ""))):
            is_raster = source.lower().endswith((".tif", ".tiff"))
            layer = core.QgsRasterLayer(source, name) if is_raster else core.QgsVectorLayer(source, name)
            context.temporaryLayerStore().addMapLayer(layer)
            details = core.QgsProcessingContext.LayerDetails(name, context.project(), name)
            details.forceName = True
            context.addLayerToLoadOnCompletion(layer.id(), details)
        return self._results

    def _texts(
        self, option: dict[str, Any], values: dict[str, Any], context: Any, layers: list[str]
    ) -> list[str]:
        """Return what the command line gets for one option. One left at its default gets nothing."""
        name = option["name"]
        kind = option["kind"]
        value = values.get(name)
        folder = values.get(FOLDER.format(name))
        if kind == "layer":
            chosen = value if isinstance(value, list) else [value] if value else []
            return [_file_of(each, context, layers) for each in chosen] + ([folder] if folder else [])
        if value in (None, "", core.NULL) or value == option["default"]:
            return []
        if kind in _OUTPUT_KINDS:
            return [self.parameterAsFileOutput(values, name, context)]
        if kind == "boolean":
            flag = option["flag"] if self.parameterAsBoolean(values, name, context) else option["off_flag"]
            return [flag] if flag else []
        if kind == "integer":
            return [str(self.parameterAsInt(values, name, context))]
        return str(value).split(";") if option["several"] else [str(value)]


def _file_of(value: Any, context: Any, layer_names: list[str]) -> str:
    """Return the file behind a layer, and note which of its layers is meant if it has several."""
    if isinstance(value, str) and Path(value).exists():
        return str(Path(value).absolute())
    layer = core.QgsProcessingUtils.mapLayerFromString(value, context) if isinstance(value, str) else value
    registry = core.QgsProviderRegistry.instance()
    parts = registry.decodeUri(layer.providerType(), layer.source())
    is_vector = isinstance(layer, core.QgsVectorLayer)
    # The command reads the file, and would miss what only QGIS knows.
    if not parts.get("path") or (is_vector and (layer.isModified() or layer.subsetString())):
        raise core.QgsProcessingException(
            f"{layer.name()} is temporary, filtered or has unsaved edits. Save or export it, and choose that."
        )
    if is_vector and parts.get("layerName") and len(_layers_in(Path(parts["path"]), empty_too=True)) > 1:
        layer_names.append(parts["layerName"])
    return parts["path"]


def _layers_in(path: Path, empty_too: bool = False) -> list[tuple[str, str]]:
    """List a result's layers, each as its source and its name. QGIS finds their styles in the file."""
    if path.suffix.lower() in (".tif", ".tiff", ".csv", ".xlsx"):
        return [(str(path), path.stem)]
    if path.suffix.lower() != ".gpkg":
        return []
    counting = core.Qgis.SublayerQueryFlag.CountFeatures
    found = core.QgsProviderRegistry.instance().querySublayers(str(path), counting)
    shown = (each for each in found if each.name() != "layer_styles" and (empty_too or each.featureCount()))
    return [(each.uri(), each.name()) for each in shown]
