"""A quick seeded run of the generator in `random_programs.py`."""

import pytest
from random_programs import check


@pytest.mark.parametrize("seed", range(10))
def test_on_the_cpu(seed):
    check(seed)


@pytest.mark.parametrize("seed", [4, 11, 16])
def test_without_fusion(seed):
    check(seed, disable=["fuse-small-work"])


@pytest.mark.parametrize("seed", [2, 9])
def test_on_vmvx(seed):
    check(seed, "vmvx")
