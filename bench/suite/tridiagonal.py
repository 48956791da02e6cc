"""Batches of tridiagonal systems, for the peers. Weft's side is in library.cpp."""

from collections.abc import Callable

from peer import Array

from .backends import ALL, Backend, Function, Jax, Program, State
from .recurrences import thomas


def by_cusparse(lib: Backend, axis: int, dtype: str) -> Function:
    """Neither routine pivots. Each gets a copy of what it overwrites."""
    from cupy_backends.cuda.libs import cusparse

    handle = lib.xp.cuda.device.get_cusparse_handle()
    name = ("s" if dtype == "float32" else "d") + ["gtsvInterleavedBatch", "gtsv2StridedBatch"][
        axis
    ]

    def solve(lower: Array, diagonal: Array, upper: Array, b: Array) -> Array:
        n, count, x = b.shape[axis], b.shape[1 - axis], b.copy()
        parts = lower, diagonal, upper if axis else upper.copy(), x
        pointers = [part.data.ptr for part in parts]
        arguments = (n, *pointers, count, n) if axis else (0, n, *pointers, count)
        size = getattr(cusparse, name + "_bufferSizeExt")(handle, *arguments)
        workspace = lib.xp.empty(size, "uint8")
        getattr(cusparse, name)(handle, *arguments, workspace.data.ptr)
        return x

    return solve


def by_jax(lib: Jax, axis: int) -> Function:
    """Its library call takes only the last axis. The Thomas recurrence suits the first."""

    def down(known: State, row: State) -> tuple[State, State]:
        scale = 1 / (row[1] - row[0] * known[0])
        reduced = row[2] * scale, (row[3] - row[0] * known[1]) * scale
        return reduced, reduced

    def up(after: Array, row: State) -> State:
        x = row[1] - row[0] * after
        return x, x

    def solve(*system: Array) -> Array:
        if axis:
            return lib.lax.linalg.tridiagonal_solve(*system[:3], system[3][..., None])[..., 0]
        zeros = lib.xp.zeros_like(system[3][0])
        reduced = lib.lax.scan(down, (zeros, zeros), system, unroll=8)[1]
        return lib.lax.scan(up, zeros, reduced, reverse=True, unroll=8)[1]

    return lib.jit(solve)


def systems(axis: int, dtype: str) -> Callable[[Backend], Program]:
    def program(lib: Backend) -> Program:
        n, count = lib.size(160, 17), lib.size(65536, 10)
        s, before = ((count, n) if axis else (n, count)), (ALL,) * axis
        if isinstance(lib, Jax):
            solve = by_jax(lib, axis)
        else:
            solve = (
                by_cusparse(lib, axis, dtype) if lib.peer.name == "cupy" else thomas(lib, axis, n)
            )
        return (
            solve,
            lib.put(lib.noise(s, 1, -1.0, 1.0, dtype), (*before, 0), 0),
            lib.noise(s, 2, 2.0, 3.0, dtype),
            lib.put(lib.noise(s, 3, -1.0, 1.0, dtype), (*before, -1), 0),
            lib.noise(s, 4, dtype=dtype),
        )

    program.__name__ = "solve_tridiagonal" + "_first" * (axis == 0) + "_f64" * (dtype == "float64")
    return program


PROGRAMS = [systems(axis, dtype) for dtype in ("float32", "float64") for axis in (1, 0)]
