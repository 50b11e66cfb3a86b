"""Metrics, explanations of single rows, the analysis of field pairs, and the HTML report.

The public names are listed in `__init__.pyi`. Each one loads on first use, so that `metrics` does
not import matplotlib and `explain` does not need TensorFlow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
