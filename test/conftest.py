import os

import pytest
from hypothesis import HealthCheck, settings

os.environ["JAX_PLATFORMS"] = "cpu"
# Its spinning threads slow every other test on a busy machine.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["IRKIT_VERIFY_EACH"] = "1"
os.environ.pop("IRKIT_IREE_FLAGS", None)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Tests with these marks run only when `-m` selects them: they need more than pip installs, or much time.
OPT_IN = {"vulkan", "cross", "old_consumer", "network", "slow"}


def pytest_collection_modifyitems(config, items):
    if not config.option.markexpr:
        left_out = {item for item in items if OPT_IN & {mark.name for mark in item.iter_markers()}}
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["IRKIT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def x64():
    import jax

    with jax.enable_x64(True):
        yield
