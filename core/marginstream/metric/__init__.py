"""Learned Mahalanobis distances, and the evolutionary search for them.

``__init__.pyi`` lists the names. Each is imported at its first use, since some need numba or scikit-learn.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
