"""Other array libraries behind one interface, and the way that they are timed."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # of whichever library is being timed
Call: TypeAlias = Callable[[], Any]
Setup: TypeAlias = Callable[[], Call | None]


def in_cuda_graphs(f: Callable[..., Any]) -> Callable[..., Any]:
    """Copies the results, because the next launch of the graph overwrites them."""
    import torch

    compiled = torch.compile(f, dynamic=False, mode="reduce-overhead")

    def call(*args: Array) -> Array:
        torch.compiler.cudagraph_mark_step_begin()
        out = compiled(*args)
        return tuple(a.clone() for a in out) if isinstance(out, tuple) else out.clone()

    return call


class Peer:
    """One library behind the few calls that the workloads need."""

    def __init__(self, name: str, cpu: bool) -> None:
        self.name, self.cpu = name, cpu
        self.xp: Any
        self.put: Callable[[Array], Array]
        self.compile: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda f: f
        self.sync: Callable[[Any], object] = lambda out: None
        if name == "numpy":
            self.xp, self.put = np, np.array
        elif name == "cupy":
            import cupy

            self.xp, self.put = cupy, cupy.asarray
            self.sync = lambda out: cupy.cuda.runtime.deviceSynchronize()
        elif name == "jax":
            os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
            if cpu:
                os.environ["JAX_PLATFORMS"] = "cpu"
            import jax

            if not cpu and jax.default_backend() == "cpu":
                raise RuntimeError("JAX found no GPU. Use --cpu to time it on the CPU.")
            jax.config.update("jax_enable_x64", True)
            jax.config.update("jax_default_matmul_precision", "highest")
            self.xp, self.put = jax.numpy, jax.device_put
            self.compile, self.sync = jax.jit, jax.block_until_ready
        else:
            import torch

            torch.backends.cudnn.allow_tf32 = False
            self.xp = torch
            self.put = lambda a: torch.from_numpy(a).to("cpu" if cpu else "cuda")
            if not cpu:
                self.sync = lambda out: torch.cuda.synchronize()
            if name == "inductor":
                self.compile = lambda f: torch.compile(f, dynamic=False)
            if name == "graphs":
                self.compile = in_cuda_graphs
        self.torch = name in ("torch", "inductor", "graphs")
        self.noise = np.random.default_rng(1).standard_normal(2**22 + 1, dtype=np.float32)

    def description(self) -> str:
        """The library's version and its device."""
        version = sys.modules[self.xp.__name__.partition(".")[0]].__version__
        if self.cpu or self.name == "numpy":
            device = "cpu"
        elif self.torch:
            device = self.xp.cuda.get_device_name()
        elif self.name == "jax":
            device = sys.modules["jax"].devices()[0].device_kind
        else:
            device = self.xp.cuda.runtime.getDeviceProperties(0)["name"].decode()
        return f"{version} on {device}"

    def host(self, *shape: int, dtype: type = np.float32) -> Array:
        return np.resize(self.noise.astype(dtype), shape)

    def random(self, *shape: int, dtype: type = np.float32) -> Array:
        return self.put(self.host(*shape, dtype=dtype))

    def call(self, f: Callable[..., Any], *args: Array) -> Call:
        f = self.compile(f)
        return lambda: f(*args)

    def dense(self, a: Array) -> Array:
        if self.torch:
            return a.contiguous()
        return a if self.name == "jax" else self.xp.ascontiguousarray(a)

    def pad(self, a: Array, *widths: tuple[int, int]) -> Array:
        """With zeros, before and after each axis."""
        if self.torch:
            return self.xp.nn.functional.pad(a, [n for pair in widths[::-1] for n in pair])
        return self.xp.pad(a, widths)


def seconds_for(p: Peer, run: Call, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        out = run()
    p.sync(out)
    return (time.perf_counter() - start) / count


def measure(p: Peer, run: Call) -> float:
    p.sync(run())
    return measure_warm(p, run)


def measure_warm(p: Peer, run: Call) -> float:
    """Microseconds: the median of five batches, or of three calls over 0.1 s, or one over 2 s."""
    first = seconds_for(p, run, 1)
    if first > 2:
        return first * 1e6
    if first > 0.1:
        return statistics.median([first, seconds_for(p, run, 1), seconds_for(p, run, 1)]) * 1e6
    count = max(1, min(2000, int(0.03 / first)))
    return statistics.median(seconds_for(p, run, count) for _ in range(5)) * 1e6
