"""Maximum margin clustering by passive-aggressive updates, for streams and for whole tables.

`__init__.pyi` lists the names. They are imported on first use, since numba and scikit-learn load slowly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
