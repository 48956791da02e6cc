"""The programs of library.cpp, for the peers."""

import math

from peer import Array

from .backends import Backend, Program, State


def gemver(lib: Backend) -> Program:
    n, xp = lib.size(8000, 70), lib.xp

    def run(a: Array, u1: Array, v1: Array, u2: Array, v2: Array, y: Array, z: Array) -> State:
        b = a + xp.outer(u1, v1) + xp.outer(u2, v2)
        x = 1.2 * (y @ b) + z
        return b, x, 1.5 * (b @ x)

    return (lib.jit(run), lib.noise((n, n), 1), *(lib.noise((n,), seed) for seed in range(2, 8)))


def solve_8x8(lib: Backend) -> Program:
    n = lib.size(1 << 20, 20)
    eight = lib.array([[8.0 * (i == j) for j in range(8)] for i in range(8)], "float32")

    def run(a: Array, b: Array) -> Array:
        return lib.xp.linalg.solve(a, b)

    return lib.whole(run), lib.noise32((n, 8, 8), 1, -1.0, 1.0) + eight, lib.noise32((n, 8, 1), 2)


def kmeans(lib: Backend) -> Program:
    n, dims, k, xp = lib.size(1 << 20, 200), 32, lib.size(256, 6), lib.xp

    def run(x: Array, centres: Array) -> Array:
        nearest = ((centres * centres).sum(1) - 2 * (x @ centres.T)).argmin(1)
        totals = lib.add_rows(xp.zeros_like(centres), nearest, x)
        members = lib.add_rows(lib.zeros((k,), "float32"), nearest, xp.ones_like(x[:, 0]))
        return totals / xp.clip(members, 1, None)[:, None]

    return lib.jit(run), lib.noise32((n, dims), 1), lib.noise32((k, dims), 2)


def top_k(lib: Backend) -> Program:
    def run(x: Array) -> dict[str, Array]:
        values, positions = lib.top_k(x, 16)
        return {"values": values, "positions": positions}

    return lib.whole(run), lib.noise32((lib.size(65536, 3), lib.size(1024, 100)), 1)


def resnet(lib: Backend) -> Program:
    n, side, xp = lib.size(8, 2), lib.size(56, 5), lib.xp
    wide, narrow = lib.size(256, 12), lib.size(64, 6)

    def norm(x: Array) -> Array:
        return (x - x.mean((0, 2, 3), keepdims=True)) * (1 / xp.sqrt(lib.var(x, (0, 2, 3)) + 1e-5))

    def run(x: Array, w1: Array, w2: Array, w3: Array) -> Array:
        y = lib.relu(norm(lib.conv(x, w1)))
        y = lib.relu(norm(lib.conv(y, w2, 1)))
        return lib.relu(norm(lib.conv(y, w3)) + x)

    return (
        lib.jit(run),
        lib.noise32((n, wide, side, side), 1),
        lib.weights((narrow, wide, 1, 1), 2, wide),
        lib.weights((narrow, narrow, 3, 3), 3, 9 * narrow),
        lib.weights((wide, narrow, 1, 1), 4, narrow),
    )


def attention(lib: Backend, dtype: str) -> Program:
    s = (lib.size(8, 1), lib.size(16, 2), lib.size(2048, 24), lib.size(64, 16))
    scale = 1 / math.sqrt(s[3])

    def run(q: Array, k: Array, v: Array) -> Array:
        return lib.attention(q, k, v, scale)

    return (
        lib.whole(run),
        lib.noise(s, 1, -2.0, 2.0, dtype),
        lib.noise(s, 2, -2.0, 2.0, dtype),
        lib.noise(s, 3, -1.0, 1.0, dtype),
    )


def attention_f32(lib: Backend) -> Program:
    return attention(lib, "float32")


def attention_f16(lib: Backend) -> Program:
    return attention(lib, "float16")


PROGRAMS = [gemver, solve_8x8, kmeans, top_k, resnet, attention_f32, attention_f16]
