"""Sources, sinks and saved state. ``__init__.pyi`` lists the names; each is imported at its first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
