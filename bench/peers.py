#!/usr/bin/env python3
"""Times the peers on the benchmark's workloads. Prints `workload peer microseconds` rows.

    peers.py [--cpu] [--peers cupy,torch,inductor,graphs,jax] [--only triad,softmax] [--suite]

Each peer runs in a process of its own, with empty compile caches. A figure is the median of five
batches of calls, wall clock, with one synchronisation a batch, after a warm-up. A workload that
fails has `failed` for its figure, and the others still run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial

import numpy as np
import programs
import sparse_peers
import suite
from peer import Array, Call, Peer, Setup, measure

# The rows on which PyTorch may gain by CUDA graphs.
LAUNCH_BOUND = ["small_step", "denoise_small", "turbulence_small"]


def workloads(p: Peer) -> dict[str, Setup]:
    """Maps each name to a function that sets it up and gives the call to time, or None."""
    xp, r = p.xp, p.random
    m = 4096 if p.cpu else 16384
    n, cube = m * m, (256 if p.cpu else 512)

    def softmax(x: Array) -> Array:
        e = xp.exp(x - xp.amax(x, axis=1, keepdims=True))
        return e / xp.sum(e, axis=1, keepdims=True)

    def stencil(u: Array) -> Array:
        c, lo, hi = slice(1, -1), slice(None, -2), slice(2, None)
        return (
            u[lo, c, c]
            + u[hi, c, c]
            + u[c, lo, c]
            + u[c, hi, c]
            + u[c, c, lo]
            + u[c, c, hi]
            - 6 * u[c, c, c]
        )

    def boost(q: Array) -> Array:
        e, x, y, z = q[:, 0], q[:, 1], q[:, 2], q[:, 3]
        return xp.stack([1.25 * e - 0.75 * z, x, y, 1.25 * z - 0.75 * e], axis=1)

    def small_step(u: Array) -> Array:
        for _ in range(10):
            u = u + 0.1 * (xp.roll(u, 1, 0) + xp.roll(u, -1, 0) - 2 * u)
            u = u - xp.mean(u)
        return u

    def permute(a: Array) -> Array:
        return p.dense(a.permute(0, 2, 3, 1) if p.torch else a.transpose(0, 2, 3, 1))

    def fft_filter(length: int) -> Call:
        return p.call(
            lambda x, h: xp.fft.ifft(xp.fft.fft(x) * h),
            r(n // 4 // length, length, dtype=np.complex64),
            r(length, dtype=np.complex64),
        )

    def rings() -> Call:
        spans, start = [], 0
        half = [16 + 4 * j for j in range(1, 193)]
        for length in half + half[::-1]:
            spans.append((start, start + length))
            start += length
        if p.name == "cupy":
            xp.fft.config.get_plan_cache().set_size(-1)
        return p.call(lambda g: [xp.fft.rfft(g[:, a:b]) for a, b in spans], r(8, start))

    def transfer(view: Callable[[Array], Array], up: bool) -> Call | None:
        if p.cpu or p.name == "inductor":
            return None
        host = view(p.host(m // 2, m // 4, 4))
        gpu = p.put(np.ascontiguousarray(host))
        if p.name == "jax":
            return (lambda: p.sync(p.put(host))) if up else None
        if p.torch:
            host = xp.from_numpy(host)
            return (lambda: gpu.copy_(host)) if up else (lambda: host.copy_(gpu))
        if host.flags.c_contiguous:
            return (lambda: gpu.set(host)) if up else (lambda: gpu.get(out=host))
        return (lambda: gpu.set(host)) if up else (lambda: np.copyto(host, gpu.get()))

    def normal() -> Call:
        if p.torch:
            return lambda: xp.randn(n, device="cpu" if p.cpu else "cuda")
        if p.name == "jax":
            import jax

            return p.call(lambda k: jax.random.normal(k, (n,), np.float32), jax.random.key(0))
        generator = xp.random.default_rng(0)
        return lambda: generator.standard_normal(n, dtype=np.float32)

    def solve(size: int) -> Call:
        shift = np.float32(4 * size**0.5) * np.eye(size, dtype=np.float32)
        return p.call(xp.linalg.solve, p.put(p.host(size, size) + shift), r(size))

    def sparse_add(a: Array) -> Call:
        size = a.shape[0]
        rows = np.arange(2 * size) // 2
        columns = (rows + np.arange(2 * size) % 2 * 2) % size
        b = type(a)((np.ones(2 * size, np.float32), (rows, columns)), a.shape)
        return lambda: a + b

    def in_scipy(setup: Callable[[Array], Call]) -> Setup:
        return lambda: setup(sparse_peers.laplacian(p, cube // 2)) if p.name == "numpy" else None

    def conv() -> Call | None:
        operands = r(8 if p.cpu else 64, 64, 56, 56), r(64, 64, 3, 3)
        if p.torch:
            return p.call(lambda x, w: xp.nn.functional.conv2d(x, w, padding=1), *operands)
        if p.name != "jax":
            return None
        import jax

        return p.call(lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME"), *operands)

    def half_product() -> Call | None:
        if p.cpu or p.name != "torch":
            return None
        return p.call(xp.matmul, r(m // 4, m // 4).half(), r(m // 4, m // 4).half())

    def gelu_layer() -> Call | None:
        if p.cpu or p.name == "cupy":
            return None
        operands = r(m // 2, m // 16), r(m // 16, m // 4) / 32, r(m // 4)
        if p.torch:
            halves = [each.to(xp.bfloat16) for each in operands]
            return p.call(lambda x, w, b: xp.nn.functional.gelu(x @ w + b), *halves)
        import jax

        def layer(x: Array, w: Array, b: Array) -> Array:
            # "highest" only serves to turn TF32 off, and would slow 16-bit products.
            return jax.nn.gelu(xp.matmul(x, w, precision="default") + b, approximate=False)

        return p.call(layer, *(each.astype(xp.bfloat16) for each in operands))

    def eager(setup: Setup) -> Setup:
        return lambda: None if p.name == "inductor" else setup()

    views: dict[str, Callable[[Array], Array]] = {
        "dense": lambda a: a,
        "rows": lambda a: a[:, : m // 8],
        "column": lambda a: a[:, :, 1],
    }
    return {
        "triad": lambda: p.call(lambda a, b: a + 2.5 * b, r(n), r(n)),
        "sincos": lambda: p.call(
            lambda x, y: xp.sin(x) + xp.cos(y),
            r(n // 2, dtype=np.float64),
            r(n // 2, dtype=np.float64),
        ),
        "broadcast": lambda: p.call(lambda x, a, b: (x - a) * b, r(m, m), r(1, m), r(m, 1)),
        "transpose_add": lambda: p.call(lambda a, b: p.dense(a + b.T), r(m, m), r(m, m)),
        "permute": lambda: p.call(permute, r(n // (3 * 512 * 512), 3, 512, 512)),
        "stencil": lambda: p.call(stencil, r(cube, cube, cube)),
        "boost": lambda: p.call(boost, r(n // 4, 4)),
        "sum": lambda: p.call(lambda a: xp.sum(a), r(n)),
        "sum_columns": lambda: p.call(lambda a: xp.sum(a, axis=0), r(m, m)),
        "sum_short_rows": lambda: p.call(lambda a: xp.sum(a, axis=1), r(n // 7, 7)),
        "distance": lambda: p.call(lambda a, b: xp.sum((a - b) ** 2, axis=1), r(m, m), r(m, m)),
        "softmax": lambda: p.call(softmax, r(n // 4096, 4096)),
        "cumsum": lambda: p.call(lambda a: xp.cumsum(a, axis=0), r(n)),
        "sort": eager(lambda: p.call(lambda a: xp.sort(a), r(n // 4))),
        "sort_rows": eager(lambda: p.call(lambda a: xp.sort(a), r(n // 4096, 1024))),
        "normal": eager(normal),
        "small_add": lambda: p.call(lambda a, b: a + b, r(1024), r(1024)),
        "small_step": lambda: p.call(small_step, r(128, 128)),
        "fft": eager(
            lambda: p.call(lambda a: xp.fft.fft(a), r(n // 16384, 4096, dtype=np.complex64))
        ),
        "fft_filter_1024": lambda: fft_filter(1024),
        "fft_filter_4096": lambda: fft_filter(4096),
        "rings": eager(rings),
        "matmul": eager(lambda: p.call(lambda a, b: a @ b, r(m // 4, m // 4), r(m // 4, m // 4))),
        "matmul_large": eager(lambda: p.call(xp.matmul, r(m, m), r(m, m)) if p.cpu else None),
        "matmul_shared": eager(lambda: p.call(xp.matmul, r(64, 64), r(m // 4, 64, 64))),
        "tensor_matmul": half_product,
        "gelu_layer": gelu_layer,
        "solve": eager(lambda: solve(m // 4)),
        "sparse": eager(lambda: sparse_peers.product(p, sparse_peers.laplacian(p, cube // 2))),
        "sparse_skewed": eager(
            lambda: sparse_peers.product(p, sparse_peers.graph(p, cube**3 // 64))
        ),
        "cg_sparse": lambda: None if p.cpu else sparse_peers.cg(p, cube // 2),
        "sparse_right": in_scipy(lambda a: p.call(lambda x: x @ a, r(a.shape[0]))),
        "sparse_add": in_scipy(sparse_add),
        "sparse_diagonal": in_scipy(lambda a: p.call(a.diagonal)),
        "conv": conv,
        **{
            f"{way}_{name}": partial(transfer, view, way == "upload")
            for way in ("upload", "download")
            for name, view in views.items()
        },
    }


def first_call(p: Peer) -> float:
    """A formula that no cache has seen, in a process that has already compiled another."""
    x = p.random(1024, 1024)
    p.sync(p.call(lambda a: p.xp.cos(a) * a, x)())
    scale = 1 + time.time() % 1
    start = time.perf_counter()
    p.sync(p.call(lambda a: p.xp.sum(p.xp.tanh(a) * scale + a * a, axis=1), x)())
    return (time.perf_counter() - start) * 1e6


def print_time(p: Peer, name: str, table: dict[str, Setup], args: argparse.Namespace) -> bool:
    try:
        if p.name == "graphs" and name not in LAUNCH_BOUND:
            return True
        if p.name != "jax" and name in suite.GRADIENTS:
            return True
        if name == "first_call":
            print(f"{name} {p.name} {first_call(p):.1f}", flush=True)
        elif name in suite.ALL:
            for side, figure in suite.figures(p, name, args.small, args.once).items():
                print(f"{name} {side} {figure:.12g}", flush=True)
        elif run := table[name]():
            print(f"{name} {p.name} {measure(p, run):.2f}", flush=True)
    except Exception:
        print(f"{name} failed in {p.name}:\n{traceback.format_exc(limit=-3)}", file=sys.stderr)
        print(f"{name} {p.name} failed", flush=True)
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--peers")
    parser.add_argument("--only")
    parser.add_argument("--suite", action="store_true", help="run the suite of programs")
    parser.add_argument("--gradients", action="store_true", help="run the gradients, in JAX")
    parser.add_argument("--small", action="store_true", help="the suite at small sizes")
    parser.add_argument("--once", action="store_true", help="one call, for the suite's checksums")
    args = parser.parse_args()
    peers = (args.peers or ("numpy" if args.cpu else "cupy,graphs") + ",torch,inductor,jax").split(
        ","
    )
    if len(peers) > 1:
        codes = [
            subprocess.run([sys.executable, *sys.argv, "--peers", name]).returncode
            for name in peers
        ]
        return max(map(abs, codes))
    caches = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    for name in (
        "CUPY_CACHE_DIR",
        "TORCHINDUCTOR_CACHE_DIR",
        "TRITON_CACHE_DIR",
        "CUDA_CACHE_PATH",
    ):
        os.environ[name] = os.path.join(caches.name, name)
    p = Peer(peers[0], args.cpu)
    table = {**workloads(p), **programs.workloads(p)}
    usual = [name for name in table if not (p.cpu and name in programs.EDGES)]
    asked = [*suite.PROGRAMS] * args.suite + [*suite.GRADIENTS] * args.gradients
    unasked = asked or ["first_call", *usual]
    # A name such as vadv.unrolled is another spelling in Weft, with the same peers.
    chosen = [name.partition(".")[0] for name in args.only.split(",")] if args.only else unasked
    names = list(dict.fromkeys(chosen))
    if unknown := set(names) - {"first_call", *table, *suite.ALL}:
        parser.error(f"there is no workload {min(unknown)}")
    print(f"# {p.name:16}{p.description()}", flush=True)
    return 0 if all([print_time(p, name, table, args) for name in names]) else 1


if __name__ == "__main__":
    sys.exit(main())
