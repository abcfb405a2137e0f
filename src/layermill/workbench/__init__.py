"""A local web page that shows any result over its source, and steers the workflows by clicks."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"server": ["view"]})
