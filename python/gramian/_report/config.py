"""What this installation runs on."""

from __future__ import annotations

import sys

import numpy as np

from gramian import _core


def show_config() -> None:
    """Prints the versions, the kernel in use and the number of threads, as a bug report needs."""
    import platform

    print(f"gramian  {_core.version}")
    print(f"kernel   {_core.kernel()} (available: {', '.join(_core.available_kernels())})")
    print(f"threads  {_core.default_threads()}")
    print(f"Python   {platform.python_version()} on {sys.platform}, {platform.machine()}")
    print(f"NumPy    {np.__version__}")
