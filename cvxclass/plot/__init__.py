"""Figures, one call each. Every call takes ``ax=`` and returns the axes that it drew on.

Classes differ in shape as well as in colour, and lines in their dashes, so the figures read in
print and to colour-blind readers. Nothing here changes matplotlib's settings.
"""

import lazy_loader

# The figures are listed in __init__.pyi. Each loads only the part of the library that it draws.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
