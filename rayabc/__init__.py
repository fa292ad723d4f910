"""Approximate Bayesian computation and an experiment runner on Ray.

Names load on first use, so that workers and `rayabc --help` import only what they need.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
