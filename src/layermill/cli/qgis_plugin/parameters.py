"""A command's options as the fields of a Processing dialog."""

from __future__ import annotations

from typing import Any

from qgis import core

#: Beside each of a command's main inputs is a field of this name for a folder, such as a satellite product.
FOLDER = "{}_FOLDER"


def fields_for(option: dict[str, Any]) -> list[Any]:
    """Make the dialog's fields for one option or argument of a command."""
    name = option["name"]
    title = name.replace("_", " ").capitalize()
    field = _field(option, name, title)
    field.setHelp(option["help"])
    if option["advanced"]:
        field.setFlags(field.flags() | core.QgsProcessingParameterDefinition.Flag.FlagAdvanced)
    if option["flag"]:
        return [field]
    behaviour = core.QgsProcessingParameterFile.Behavior.Folder
    return [
        field,
        core.QgsProcessingParameterFile(FOLDER.format(name), "or a folder", behaviour, optional=True),
    ]


def _field(option: dict[str, Any], name: str, title: str) -> Any:
    kind = option["kind"]
    optional = not (option["required"] and option["flag"])
    if kind == "output folder":
        return core.QgsProcessingParameterFolderDestination(name, title)
    if kind in ("output", "report"):
        suffixes = ["html"] if kind == "report" else option["suffixes"] or ["model"]
        styled_first = sorted(suffixes, key=lambda suffix: suffix != "gpkg")
        forms = ";;".join(f"{suffix} (*.{suffix})" for suffix in styled_first)
        return core.QgsProcessingParameterFileDestination(name, title, forms, None, optional, not optional)
    if kind == "layer" and option["several"]:
        any_layer = core.QgsProcessing.SourceType.TypeMapLayer
        return core.QgsProcessingParameterMultipleLayers(name, title, any_layer, optional=optional)
    if kind == "layer":
        return core.QgsProcessingParameterMapLayer(name, title, optional=optional)
    if kind == "file":
        return core.QgsProcessingParameterFile(name, title, optional=optional)
    if kind == "boolean":
        return core.QgsProcessingParameterBoolean(name, title, bool(option["default"]))
    if kind == "choice":
        choices = option["choices"]
        return core.QgsProcessingParameterEnum(name, title, choices, False, option["default"], optional, True)
    if kind in ("integer", "number"):
        types = core.QgsProcessingParameterNumber.Type
        number = types.Integer if kind == "integer" else types.Double
        return core.QgsProcessingParameterNumber(name, title, number, option["default"], optional)
    return core.QgsProcessingParameterString(name, title, option["default"], optional=optional)
