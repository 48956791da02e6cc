"""The programs of models.cpp, for the peers.

Where a formula fuses better than Weft's statements in place, the peers get the formula.
"""

import numpy as np
from peer import Array

from .backends import HI, IN, LO, Backend, Program, State


def wave_3d(lib: Backend) -> Program:
    n, steps = lib.size(256, 9), lib.size(60, 18)
    wavelet = lib.noise32((steps,), 3, -10, 10)
    i = lib.arange(n)
    inner, middle = (i > 0) & (i < n - 1), i == n // 2

    def cube(mask: Array) -> Array:
        return mask[:, None, None] & mask[:, None] & mask

    @lib.step
    def step(t: Array, u: Array, previous: Array, courant: Array) -> State:
        near = u[LO, IN, IN] + u[HI, IN, IN] + u[IN, LO, IN] + u[IN, HI, IN] + u[IN, IN, LO]
        laplacian = lib.border(near + u[IN, IN, HI] - 6 * u[IN, IN, IN])
        new = lib.xp.where(cube(inner), 2 * u - previous + courant * courant * laplacian, previous)
        return lib.xp.where(cube(middle), new + lib.at(wavelet, t, 0), new), u

    def run(start: Array, courant: Array) -> Array:
        def advance(t: Array, *state: Array) -> Array:
            return step(t, *state, courant)

        # Two steps return the buffers to their places, so JAX need not copy them.
        return lib.counted(steps, advance, start, lib.copy(start), unroll=2)[0]

    return lib.whole(run), lib.noise32((n, n, n), 1, -1, 1), lib.noise32((n, n, n), 2, 0.3, 0.5)


def reaction_diffusion(lib: Backend) -> Program:
    n, steps, feed, kill, roll = lib.size(1536, 11), lib.size(200, 19), 0.04, 0.06, lib.xp.roll

    def laplacian(a: Array) -> Array:
        return roll(a, 1, 0) + roll(a, -1, 0) + roll(a, 1, 1) + roll(a, -1, 1) - 4 * a

    @lib.step
    def step(u: Array, v: Array) -> State:
        reaction = u * v * v
        return (
            u + (0.16 * laplacian(u) - reaction + feed * (1 - u)),
            v + (0.08 * laplacian(v) + reaction - (feed + kill) * v),
        )

    run = lib.whole(lambda u, v: lib.loop(steps, step, u, v, unroll=2))
    return run, lib.noise((n, n), 1, 0.4, 1), lib.noise((n, n), 2, 0, 0.4)


def black_scholes(lib: Backend) -> Program:
    options, nodes, steps, xp = lib.size(16384, 5), lib.size(128, 14), lib.size(400, 18), lib.xp
    rate, dt, spacing = 0.05, 0.125 / 400, 200 / (nodes - 1)
    j = lib.cast(lib.arange(nodes), "float64")

    def payoff(strike: Array) -> Array:
        return xp.clip(strike[:, None] - spacing * j, 0, None)

    @lib.step
    def step(v: Array, strike: Array, volatility: Array) -> State:
        diffusion, drift = 0.5 * dt * (volatility[:, None] * j[IN]) ** 2, 0.5 * dt * rate * j[IN]
        inner = (
            (diffusion - drift) * v[:, LO]
            + (1 - 2 * diffusion - rate * dt) * v[:, IN]
            + (diffusion + drift) * v[:, HI]
        )
        v = xp.concatenate([v[:, :1], inner, 2 * inner[:, -1:] - inner[:, -2:-1]], 1)
        return (xp.maximum(v, payoff(strike)),)

    def run(strike: Array, volatility: Array) -> State:
        return lib.loop(steps, lambda v: step(v, strike, volatility), payoff(strike), unroll=2)

    return lib.whole(run), lib.noise((options,), 1, 80, 120), lib.noise((options,), 2, 0.1, 0.4)


def kalman_bank(lib: Backend) -> Program:
    n, steps, xp = lib.size(1 << 17, 7), lib.size(50, 5), lib.xp
    eye = lib.array(np.eye(4), "float64")
    motion = lib.array(np.eye(4) + 0.1 * np.eye(4, k=2), "float64")

    def product(a: Array, b: Array) -> Array:
        """For matrices this small, a formula that fuses beats a batched call to BLAS."""
        return (a[..., None] * b[..., None, :, :]).sum(-2)

    def inverse(s: Array) -> Array:
        a, b, c, d = s[:, 0, 0], s[:, 0, 1], s[:, 1, 0], s[:, 1, 1]
        return xp.stack([d, -b, -c, a], 1).reshape(-1, 2, 2) / (a * d - b * c)[:, None, None]

    @lib.step
    def step(t: Array, x: Array, p: Array, measurements: Array, variance: Array) -> State:
        x, p = product(motion, x), product(product(motion, p), motion.T) + 0.01 * eye
        innovation = lib.at(measurements, t, 0) - x[:, :2]
        gain = product(p[:, :, :2], inverse(p[:, :2, :2] + variance * eye[:2, :2]))
        return x + product(gain, innovation), p - product(gain, p[:, :2])

    def run(*given: Array) -> State:
        x, p = lib.zeros((n, 4, 1)), lib.zeros((n, 4, 4)) + eye
        return lib.counted(steps, lambda t, *s: step(t, *s, *given), x, p)

    return lib.whole(run), lib.noise((steps, n, 2, 1), 1, -1, 1), lib.noise((n, 1, 1), 2, 0.1, 1)


def multigrid(lib: Backend) -> Program:
    n, cycles, xp = lib.size(1025, 17), lib.size(10, 2), lib.xp

    def residual(u: Array, f: Array, h: float) -> Array:
        near = u[LO, IN] + u[HI, IN] + u[IN, LO] + u[IN, HI]
        return lib.border(f[IN, IN] + (near - 4 * u[IN, IN]) / (h * h))

    def smooth(u: Array, f: Array, h: float, sweeps: int) -> Array:
        for _ in range(sweeps):
            u = u + 0.2 * h * h * residual(u, f, h)
        return u

    def restrict(r: Array) -> Array:
        rows = 0.25 * r[1:-2:2] + 0.5 * r[2:-1:2] + 0.25 * r[3::2]
        return lib.border(0.25 * rows[:, 1:-2:2] + 0.5 * rows[:, 2:-1:2] + 0.25 * rows[:, 3::2])

    def interpolate(e: Array) -> Array:
        """Repeats each point along both axes, and averages the neighbours."""
        m = e.shape[0]
        twice = xp.broadcast_to(e[:, None, :, None], (m, 2, m, 2)).reshape(2 * m, 2 * m)
        return 0.25 * (twice[:-1, :-1] + twice[:-1, 1:] + twice[1:, :-1] + twice[1:, 1:])

    def v_cycle(u: Array, f: Array, h: float) -> Array:
        if u.shape[0] <= 9:
            return smooth(u, f, h, 6)
        u = smooth(u, f, h, 2)
        coarse = restrict(residual(u, f, h))
        return smooth(u + interpolate(v_cycle(xp.zeros_like(coarse), coarse, 2 * h)), f, h, 2)

    step = lib.step(lambda u, f: (v_cycle(u, f, 1 / (n - 1)),))
    run = lib.whole(lambda f: lib.loop(cycles, lambda u: step(u, f), xp.zeros_like(f)))
    return run, lib.noise((n, n), 1)


def mandelbrot(lib: Backend) -> Program:
    """The parts of z are separate arrays, because PyTorch generates no code for complex numbers."""
    shape, steps, xp = (lib.size(1536, 10), lib.size(2048, 13)), lib.size(200, 20), lib.xp

    @lib.step
    def step(re: Array, im: Array, count: Array, x: Array, y: Array) -> State:
        inside = re * re + im * im <= 4
        return (
            xp.where(inside, re * re - im * im + x, re),
            xp.where(inside, 2 * re * im + y[:, None], im),
            count + inside,
        )

    def run(x: Array, y: Array) -> Array:
        start = lib.zeros(shape), lib.zeros(shape), lib.zeros(shape, "int32")
        return lib.loop(steps, lambda *s: step(*s, x, y), *start)[2]

    x, y = np.linspace(-2.1, 0.7, shape[1]), np.linspace(-1.2, 1.2, shape[0])
    return lib.whole(run), lib.array(x, "float64"), lib.array(y, "float64")


PROGRAMS = [wave_3d, reaction_diffusion, black_scholes, kalman_bank, multigrid, mandelbrot]
