"""Exports a Kalman filter once, for tracks of any length. Running it then takes only IREE's own runner:

    python examples/kalman.py out
    iree-run-module --module=out/kalman.vmfb --input=@out/measured.npy --output=@out/filtered.npy

The state is a position and a velocity in the plane, of which the position is measured.
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import irkit

STEP, SENSOR_NOISE = 0.1, 0.5
TRANSITION = np.float32(np.eye(4) + STEP * np.eye(4, k=2))
OBSERVATION = np.eye(2, 4, dtype=np.float32)
PROCESS_COVARIANCE = np.diag(np.float32([1e-4, 1e-4, 1e-2, 1e-2]))
SENSOR_COVARIANCE = SENSOR_NOISE**2 * np.eye(2, dtype=np.float32)


def kalman_filter(measured):
    """The estimate of the state after each measurement."""

    def update(belief, position):
        mean, covariance = belief
        mean, covariance = TRANSITION @ mean, TRANSITION @ covariance @ TRANSITION.T + PROCESS_COVARIANCE
        innovation = OBSERVATION @ covariance @ OBSERVATION.T + SENSOR_COVARIANCE
        gain = jax.scipy.linalg.solve(innovation, OBSERVATION @ covariance, assume_a="pos").T
        mean += gain @ (position - OBSERVATION @ mean)
        return (mean, covariance - gain @ innovation @ gain.T), mean

    return jax.lax.scan(update, (jnp.zeros(4), 10 * jnp.eye(4)), measured)[1]


def track(steps, seed=0):
    """The true positions on a spiral, and their noisy measurements."""
    time = STEP * np.arange(steps)
    true = np.stack([time * np.cos(time / 8), time * np.sin(time / 8)], axis=1)
    return true, np.float32(true + SENSOR_NOISE * np.random.default_rng(seed).standard_normal(true.shape))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="receives kalman.vmfb, and measured.npy to try it on")
    parser.add_argument("--target", default="cpu")
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    measured = jax.ShapeDtypeStruct(jax.export.symbolic_shape("steps, 2"), np.float32)
    irkit.jit(kalman_filter, target=args.target).lower(measured).save(args.folder / "kalman.vmfb")
    np.save(args.folder / "measured.npy", track(200)[1])


if __name__ == "__main__":
    main()
