"""The TFX pipeline: from a click log to a version in a TF Serving model folder.

The public names are listed in `__init__.pyi`. Each loads on first use, because TFX takes seconds
to import and `fwfm-tfx --help` needs none of it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
