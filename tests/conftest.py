import os

# Read by the frameworks when they load.
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")

import pytest
from hypothesis import HealthCheck, settings

import support

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=support.BACKENDS)
def backend(request):
    """Each backend's name in turn, with JAX in 64-bit mode."""
    with support.using(request.param):
        yield request.param


@pytest.fixture(params=support.MODES, ids=lambda mode: mode.name)
def mode(request):
    """Each backend, eager and compiled."""
    with support.using(request.param.backend):
        yield request.param
