import signal

import numpy as np
import pytest
from hypothesis import settings

from gramian import _core

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, and a test that relies on it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def rng():
    return np.random.default_rng(20)


@pytest.fixture(params=_core.available_kernels())
def kernel(request):
    """Runs a test once with each kernel that this CPU has."""
    before = _core.kernel()
    _core.use_kernel(request.param)
    yield request.param
    _core.use_kernel(before)
