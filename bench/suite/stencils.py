"""The programs of stencils.cpp, for the peers."""

import importlib
import math

from peer import Array

from .backends import ALL, HEAD, HI, IN, LO, TAIL, Backend, Program, State


def jacobi_2d(lib: Backend) -> Program:
    n, steps = lib.size(2800, 20), lib.size(50, 18)

    def sweep(to: Array, a: Array) -> Array:
        return lib.put(
            to, (IN, IN), 0.2 * (a[IN, IN] + a[IN, LO] + a[IN, HI] + a[HI, IN] + a[LO, IN])
        )

    @lib.step
    def step(a: Array, b: Array) -> State:
        b = sweep(b, a)
        return sweep(a, b), b

    run = lib.whole(lambda a, b: lib.loop(steps, step, lib.copy(a), lib.copy(b)))
    return run, lib.noise((n, n), 1), lib.noise((n, n), 2)


def fdtd_2d(lib: Backend) -> Program:
    nx, ny, steps = lib.size(1000, 14), lib.size(1200, 18), lib.size(200, 19)
    source = lib.noise((steps,), 4)

    @lib.step
    def step(t: Array, ex: Array, ey: Array, hz: Array) -> State:
        ey = lib.put(ey, 0, lib.at(source, t, 0))
        ey = lib.add(ey, TAIL, -0.5 * (hz[1:] - hz[:-1]))
        ex = lib.add(ex, (ALL, TAIL), -0.5 * (hz[:, 1:] - hz[:, :-1]))
        hz = lib.add(
            hz, (HEAD, HEAD), -0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
        )
        return ex, ey, hz

    run = lib.whole(
        lambda ex, ey, hz: lib.counted(steps, step, lib.copy(ex), lib.copy(ey), lib.copy(hz))
    )
    return run, lib.noise((nx, ny), 1), lib.noise((nx, ny), 2), lib.noise((nx, ny), 3)


def hdiff(lib: Backend) -> Program:
    n, levels, xp = lib.size(512, 10), lib.size(160, 6), lib.xp

    def limited(flux: Array, slope: Array) -> Array:
        return xp.where(flux * slope > 0, 0.0, flux)

    def run(u: Array, coefficient: Array) -> Array:
        c = u[IN, IN]
        lap = 4 * c - (u[HI, IN] + u[LO, IN] + u[IN, HI] + u[IN, LO])
        fx = limited(lap[1:, IN] - lap[:-1, IN], c[1:, IN] - c[:-1, IN])
        fy = limited(lap[IN, 1:] - lap[IN, :-1], c[IN, 1:] - c[IN, :-1])
        return c[IN, IN] - coefficient * (fx[1:] - fx[:-1] + fy[:, 1:] - fy[:, :-1])

    return lib.jit(run), lib.noise((n + 4, n + 4, levels), 1), lib.noise((n, n, levels), 2)


def cavity_flow(lib: Backend) -> Program:
    n, steps, sweeps = lib.size(101, 13), lib.size(10, 3), lib.size(50, 17)
    h, dt, nu = 2.0 / (n - 1), 0.0005, 0.1

    def ddx(a: Array) -> Array:
        return (a[IN, HI] - a[IN, LO]) / (2 * h)

    def ddy(a: Array) -> Array:
        return (a[HI, IN] - a[LO, IN]) / (2 * h)

    def around(a: Array) -> Array:
        return a[IN, HI] + a[IN, LO] + a[HI, IN] + a[LO, IN]

    @lib.step
    def source(u: Array, v: Array) -> Array:
        ux, vy = ddx(u), ddy(v)
        return (ux + vy) / dt - ux * ux - 2 * ddy(u) * ddx(v) - vy * vy

    @lib.step
    def relax(p: Array, b: Array) -> State:
        p = lib.put(p, (IN, IN), 0.25 * around(p) - 0.25 * h * h * b)
        p = lib.put(p, (ALL, -1), p[:, -2])
        p = lib.put(p, 0, p[1])
        p = lib.put(p, (ALL, 0), p[:, 1])
        return (lib.put(p, -1, 0.0),)

    @lib.step
    def advance(u: Array, v: Array, p: Array) -> State:
        def moved(a: Array, push: Array) -> Array:
            c = a[IN, IN]
            return (
                c
                - dt / h * (u[IN, IN] * (c - a[IN, LO]) + v[IN, IN] * (c - a[LO, IN]))
                - dt * push
                + nu * dt / (h * h) * (around(a) - 4 * c)
            )

        return lib.put(lib.border(moved(u, ddx(p))), -1, 1.0), lib.border(moved(v, ddy(p)))

    def step(u: Array, v: Array, p: Array) -> State:
        b = source(u, v)
        (p,) = lib.loop(sweeps, lambda p: relax(p, b), p)
        return (*advance(u, v, p), p)

    run = lib.whole(lambda u, v, p: lib.loop(steps, step, u, v, lib.copy(p)))
    return run, lib.noise((n, n), 1, 0.0, 0.01), lib.noise((n, n), 2, 0.0, 0.01), lib.zeros((n, n))


def lbm_d2q9(lib: Backend) -> Program:
    ny, nx, steps, xp = lib.size(1024, 10), lib.size(2048, 12), lib.size(50, 17), lib.xp
    ex, ey = (0, 1, 0, -1, 0, 1, -1, -1, 1), (0, 0, 1, 0, -1, 1, 1, -1, -1)
    w, cx, cy = (
        lib.array(list(v), "float32").reshape(9, 1, 1)
        for v in ([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4, ex, ey)
    )
    opposite = lib.array([0, 3, 4, 1, 2, 7, 8, 5, 6], "int64")

    @lib.step
    def step(f: Array, solid: Array) -> State:
        rho = f.sum(0)
        ux, uy = (f * cx).sum(0) / rho, (f * cy).sum(0) / rho
        cu = 3 * (cx * ux + cy * uy)
        settled = w * rho * (1 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
        out = xp.where(solid, f[opposite], f + 1.2 * (settled - f))
        return (xp.stack([xp.roll(out[q], (ey[q], ex[q]), (0, 1)) for q in range(9)]),)

    run = lib.whole(lambda f, solid: lib.loop(steps, lambda f: step(f, solid), f))
    return run, w * lib.noise32((9, ny, nx), 1, 0.9, 1.1), lib.noise((ny, nx), 2) < 0.05


def gaussian_filter(lib: Backend) -> Program:
    n, sigma, xp = lib.size(8192, 40), 2, lib.xp
    picture, radius = lib.noise32((n, n), 1), 4 * sigma
    if module := {"numpy": "scipy.ndimage", "cupy": "cupyx.scipy.ndimage"}.get(lib.peer.name):
        return importlib.import_module(module).gaussian_filter, picture, sigma
    bell = [math.exp(-0.5 * (k / sigma) ** 2) for k in range(-radius, radius + 1)]
    weights = [each / sum(bell) for each in bell]

    def run(x: Array) -> Array:
        for axis in (0, 1):
            outer = (ALL,) * axis
            first, last = x[(*outer, slice(radius))], x[(*outer, slice(n - radius, n))]
            padded = xp.concatenate([xp.flip(first, (axis,)), x, xp.flip(last, (axis,))], axis)
            x = sum(w * padded[(*outer, slice(k, k + n))] for k, w in enumerate(weights))
        return x

    return lib.jit(run), picture


PROGRAMS = [jacobi_2d, fdtd_2d, hdiff, cavity_flow, lbm_d2q9, gaussian_filter]
