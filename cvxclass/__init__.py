"""Classifiers stated as optimization problems. Solvers propose; the certificate decides."""

import lazy_loader

# The public names are listed in __init__.pyi. Each loads on first use, which keeps the import fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.3.0"
