"""Object-based land-use classification."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "segmenting": ["segment", "scales", "features"],
        "mapping": ["train", "run"],
        "comparing": ["score", "change"],
        "labelling": ["Labelling"],
        "marks": ["Mark"],
        "estimator": ["ObjectClassifier"],
        "model": ["Model"],
    },
)
