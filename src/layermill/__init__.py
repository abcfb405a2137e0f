"""Turn imagery, old maps, depth surveys and field photos into finished GIS layers."""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submodules=["landuse", "chart", "water", "buildings", "scenes", "workbench"],
    submod_attrs={
        "errors": ["Cancelled", "InputError", "LayermillError", "OptionError"],
        "describe": ["info"],
        "gis.raster.reader": ["open_raster"],
    },
)
