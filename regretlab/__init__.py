"""A JAX batch simulator for regret experiments.

`__init__.pyi` lists the public names, as relative imports. Each is imported on first use, so that
the command line starts at once and `simulate` loads no plotting, config or storage library.
"""

import lazy_loader as _lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
