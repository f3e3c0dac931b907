"""Sharding and multi-platform exports, run and compared with XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import irkit
from irkit.passes.normalize.fix_platform import FixPlatform

from harness import RUNNABLE_TARGETS, assert_close, assert_matches_xla, on_iree

X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(4, 3)
MESH = Mesh(np.array(jax.devices()[:1]), ("d",))


@pytest.mark.parametrize("target", RUNNABLE_TARGETS)
def test_constraints_and_placement(target):
    def function(x):
        x = jax.lax.with_sharding_constraint(x * 2, NamedSharding(MESH, PartitionSpec("d")))
        return jax.device_put(x + 1, jax.memory.Space.Device)

    assert_matches_xla(function, X, target=target)


def test_collectives_of_one_participant():
    def body(x):
        total = jax.lax.psum(x, "d") + jax.lax.all_gather(x, "d", tiled=True) * (1 + jax.lax.axis_index("d"))
        return total + jax.lax.ppermute(x, "d", [(0, 0)]) + jax.lax.psum_scatter(x, "d", tiled=True)

    function = jax.shard_map(body, mesh=MESH, in_specs=PartitionSpec("d"), out_specs=PartitionSpec("d"))
    assert_matches_xla(function, X)


def per_platform(x):
    inner = jax.jit(lambda y: jax.lax.platform_dependent(y, cpu=jnp.sin, cuda=jnp.cos, tpu=jnp.exp))
    return inner(x) + 1


@pytest.mark.parametrize("serialized", [False, True])
def test_multi_platform_export_takes_the_cpu_branch(serialized):
    exported = jax.export.export(jax.jit(per_platform), platforms=["tpu", "cuda", "cpu"])(X)
    assert_close(on_iree(exported.serialize() if serialized else exported, X), [exported.call(X)])


def test_platform_can_be_chosen():
    exported = jax.export.export(jax.jit(per_platform), platforms=["tpu", "cuda", "cpu"])(X)
    assert_close(on_iree(exported, X, passes=[FixPlatform(platform="cuda")]), [jnp.cos(X) + 1])
    with pytest.raises(irkit.IrkitError, match="no platform 'rocm': it has tpu, cuda, cpu"):
        FixPlatform(platform="rocm").run(irkit.load(exported))


def test_export_for_several_devices_is_refused():
    sharding = NamedSharding(jax.sharding.AbstractMesh((2,), ("d",)), PartitionSpec("d"))
    exported = jax.export.export(jax.jit(jnp.sin))(jax.ShapeDtypeStruct(X.shape, X.dtype, sharding=sharding))
    for form in (exported, exported.serialize(), exported.mlir_module_serialized):
        with pytest.raises(irkit.IrkitError, match=r"2 (devices|partitions)"):
            irkit.compile(form)
