"""Ctrl-C, forks, and systems without them. Each test is a script, since a fault here hangs or ends its process."""

import os
import subprocess
import sys
import textwrap

import pytest

import irkit

# It counts up for as long as it is positive, which for a float is for ever.
COUNT = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %0 = stablehlo.while(%y = %x) : tensor<f32> cond {
    %positive = stablehlo.compare GT, %y, %zero : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %positive : tensor<i1>
  } do {
    %next = stablehlo.add %y, %one : tensor<f32>
    stablehlo.return %next : tensor<f32>
  }
  return %0 : tensor<f32>
}"""
PRELUDE = f"""
import os, signal, sys, threading, traceback, warnings
import numpy as np
import irkit
from irkit import runtime

COUNT = {COUNT!r}
signal.signal(signal.SIGINT, signal.default_int_handler)
warnings.filterwarnings("ignore", ".*fork")

def interrupt_soon(seconds=0.3):
    threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT)).start()

def in_fork(function):
    if not (child := os.fork()):
        signal.alarm(30)
        try:
            print(function(), flush=True)
        except irkit.IrkitError as error:
            print(error, flush=True)
        # JAX's own clean-up does not survive a fork.
        (os._exit if "jax" in sys.modules else sys.exit)(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def run(script, before="", **options):
    command = [sys.executable, "-c", before + PRELUDE + textwrap.dedent(script)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def assert_interrupted(done):
    assert (done.returncode, done.stderr.splitlines()[-1]) == (-2, "KeyboardInterrupt"), done.stderr


@pytest.mark.parametrize(("driver", "model"), [("local-sync", "sync"), ("local-task", "sync"), ("local-task", "async")])
def test_ctrl_c_ends_the_wait_for_a_call_and_the_program_still_works(driver, model):
    done = run(f"""
        program = runtime.Client(driver={driver!r}).compile(COUNT, execution_model={model!r})
        count = lambda x: print(program.execute([np.float32(x)])[0], flush=True)
        count(-1)
        if {model!r} == "sync":
            interrupt_soon()
            try:
                count(1)
            except KeyboardInterrupt:
                pass
        count(-2)
        interrupt_soon()
        count(1)
    """)
    assert done.stdout == "-1.0\n-2.0\n"
    assert_interrupted(done)


def test_ctrl_c_ends_a_compile_for_several_targets(tmp_path):
    # The compilers wait for ever to write to this pipe, which nobody reads.
    os.mkfifo(pipe := tmp_path / "statistics")
    flags = ["--iree-scheduling-dump-statistics-format=json", f"--iree-scheduling-dump-statistics-file={pipe}"]
    script = f"""
        from irkit.backend import pool
        start, once = pool.run, threading.Lock()
        pool.run = lambda *args: (once.acquire(False) and interrupt_soon(), start(*args))[1]
        irkit.compile(COUNT, ["cpu", "vmvx", "vulkan"], {flags})
    """
    assert_interrupted(run(script, env=os.environ | {"TMPDIR": str(tmp_path)}))
    assert list(tmp_path.iterdir()) == [pipe]


def test_a_forked_child_calls_loads_and_compiles():
    done = run("""
        client, artifact = runtime.Client(driver="local-task"), irkit.compile(COUNT)["cpu"]
        program, queued = client.load(artifact), client.compile(COUNT, execution_model="async")
        (x,), (y,) = program.execute([np.float32(-3)]), queued.execute([np.float32(-4)])
        y.block_until_ready()
        (pending,) = queued.execute([x], wait_for=[gate := client.devices[0].event()])
        in_fork(lambda: [float(p.execute([z])[0]) for p in (program, queued, client.load(artifact)) for z in (x, y)])
        in_fork(lambda: client.compile(COUNT, cache=False).execute([x])[0])
        in_fork(pending.to_host)
        gate.set()
        print(pending, flush=True)

        import jax
        square = irkit.jit(lambda x: jax.jit(jax.numpy.abs)(x) * jax.jit(jax.numpy.negative)(x), target="vmvx")
        square(x)
        in_fork(lambda: (float(square(x)), square(np.int32([-2])).tolist()))
        ref = jax.new_ref(jax.numpy.float32(1))
        in_fork(lambda: square(ref))
    """)
    lines = done.stdout.splitlines()
    assert "is a ref, which XLA cannot read in a process that was forked" in lines.pop(), done.stderr
    assert "when this process was forked" in lines.pop(2), done.stderr
    assert (lines, done.stderr) == ([str([-3.0, -4.0] * 3), "-3.0", "-3.0", "(9.0, [4])"], "")


@pytest.mark.vulkan
def test_a_gpu_after_a_fork_says_why_not():
    done = run("""
        program = runtime.Client("vulkan").compile(COUNT)
        (x,) = program.execute([np.float32(-3)])
        in_fork(lambda: program.execute([x]))
        in_fork(x.to_host)
    """)
    assert (done.returncode, done.stdout.count("before this process was forked")) == (0, 2), done.stderr


def test_a_system_without_forks_and_process_groups(tmp_path):
    (source := tmp_path / "count.mlirbc").write_bytes(irkit.source.read(irkit.load(COUNT)).data)
    before = """import os, signal, sys
del os.fork, os.register_at_fork, os.killpg, os.getpgid, os.setsid, os.sched_getaffinity, os.SCHED_BATCH, signal.SIGKILL
sys.modules["resource"] = None
"""
    script = f"""
        try:
            irkit.compile(COUNT, cache=False, timeout=0.01)
        except irkit.IrkitError as error:
            print("did not finish" in str(error))
        print(runtime.Client(driver="local-task").compile({str(source)!r}, cache=False).execute([np.float32(-1)])[0])
    """
    done = run(script, before, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert (done.returncode, done.stdout, done.stderr) == (0, "True\n-1.0\n", "")
