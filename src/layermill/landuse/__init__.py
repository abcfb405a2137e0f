"""Object-based land-use classification."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "segmenting": ["segment", "scales", "features"],
        "mapping": ["train", "run"],
        "comparing": ["score", "change", "Change", "Score"],
        "maps": ["LandUse"],
        "objects": ["Segments", "Scales", "ObjectFeatures"],
        "labelling": ["Labelling"],
        "marks": ["Mark"],
        "estimator": ["ObjectClassifier"],
        "model": ["Model"],
    },
)
