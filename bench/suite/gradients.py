"""The programs of gradients.cpp. Only JAX runs them."""

import itertools
from typing import Any

import numpy as np
from peer import Array

from .backends import Jax, Program, State

RADIUS, ROTATION, GRAVITY, HOUR = 6.37122e6, 7.292e-5, 9.80616, 3600
SPACING, CUTOFF = 1.1, 2.5
SHIFT = 2 * (CUTOFF**-12 - CUTOFF**-6)


def legendre_table(mu: Array, epsilon: Array) -> Array:
    """By (m, ring, n), each function with a mean square of 1."""
    orders, degrees = epsilon.shape
    p = np.zeros((orders, len(mu), degrees))
    for m in range(orders):
        p[m, :, m] = p[m - 1, :, m - 1] * np.sqrt((1 + 0.5 / m) * (1 - mu * mu)) if m else 1
        for n in range(m, degrees - 1):
            p[m, :, n + 1] = (mu * p[m, :, n] - epsilon[m, n] * p[m, :, n - 1]) / epsilon[m, n + 1]
    return p


class RingFfts:
    """One FFT for each length, of both hemispheres and all fields.

    Fields are (field, hemisphere, point), with the rings from the pole to the equator. Waves are
    (field, hemisphere, ring, m).
    """

    def __init__(self, lib: Jax, lengths: Array, orders: int) -> None:
        self.xp, self.lengths, self.orders = lib.xp, lengths.tolist(), orders
        self.table = np.zeros(())

    def laid_out(self, points: Array) -> Array:
        """From the rings end to end."""
        return points

    def fitted(self, bins: Array, length: int, count: int) -> Array:
        """The orders that a ring resolves, padded to `count`."""
        kept = bins[..., : min(self.orders, length // 2)]
        return self.xp.pad(kept, [(0, 0), (0, 0), (0, count - kept.shape[-1])])

    def to_waves(self, _table: Array, fields: Array) -> Array:
        rings = self.xp.split(fields, np.cumsum(self.lengths)[:-1], -1)
        bins = (self.xp.fft.rfft(ring, norm="forward") for ring in rings)
        pairs = zip(bins, self.lengths, strict=True)
        return self.xp.stack([self.fitted(b, n, self.orders) for b, n in pairs], 2)

    def to_fields(self, _table: Array, waves: Array) -> Array:
        rings = [
            self.xp.fft.irfft(self.fitted(ring, n, n // 2 + 1), n, norm="forward")
            for ring, n in zip(self.xp.unstack(waves, axis=2), self.lengths, strict=True)
        ]
        return self.xp.concatenate(rings, -1)


class RingMatrices:
    """The same transforms as one batched product, with each ring padded to the longest.

    That takes more arithmetic and memory than FFTs do, but far fewer launches.
    """

    def __init__(self, lib: Jax, lengths: Array, orders: int) -> None:
        self.xp, self.lax = lib.xp, lib.lax
        n, i, m = lengths[:, None, None], np.arange(lengths[-1])[:, None], np.arange(orders)
        waves = np.exp(-2j * np.pi * (i * m % n) / n) * ((i < n) & (2 * m < n))
        self.table = np.concatenate([waves.real, waves.imag], -1)  # (ring, point, 2 orders)
        self.scale, self.copies = 1 / lengths[:, None], np.tile(np.where(m > 0, 2.0, 1.0), 2)
        is_point = (i < n).ravel()
        self.source, self.is_point = np.cumsum(is_point) - 1, is_point

    def laid_out(self, points: Array) -> Array:
        return points[..., self.source] * self.is_point

    def to_waves(self, table: Array, fields: Array) -> Array:
        rings = fields.reshape(*fields.shape[:2], *table.shape[:2])
        parts = self.xp.einsum("jim,fhji->fhjm", table, rings) * self.scale
        return self.lax.complex(*self.xp.split(parts, 2, -1))

    def to_fields(self, table: Array, waves: Array) -> Array:
        parts = self.xp.concatenate([waves.real, waves.imag], -1) * self.copies
        return self.xp.einsum("jim,fhjm->fhji", table, parts).reshape(*waves.shape[:2], -1)


def sphere_program(lib: Jax, transforms: type[RingFfts | RingMatrices], unroll: bool) -> Program:
    """The model of examples/shallow_water.hpp. The large tables are arguments, not constants."""
    truncation, steps, xp = lib.size(191, 6), lib.size(20, 3), lib.xp
    half, dt = truncation + 1, HOUR / ((truncation + 9) // 10)
    lengths = 20 + 4 * np.arange(half)
    rings = transforms(lib, lengths, half)
    roots, weights = (x[:half] for x in np.polynomial.legendre.leggauss(2 * half))
    mu, weights = np.stack([-roots, roots]), weights / 2
    m, n = np.arange(half)[:, None], np.arange(half + 1)
    epsilon = np.sqrt(np.maximum(n * n - m * m, 0) / abs(4 * n * n - 1))
    laplacian, is_kept = -n * (n + 1) / RADIUS**2, n <= truncation
    inverse_laplacian = np.concatenate([[0], 1 / laplacian[1:]])
    decay = np.exp(-dt / HOUR * (laplacian / laplacian[truncation]) ** 4)
    coriolis, secant, area = (
        rings.laid_out(np.repeat(by_ring, lengths, -1))
        for by_ring in (2 * ROTATION * mu, (1 - mu * mu) ** -0.5, weights / lengths)
    )
    # Where Weft's grid, which runs from north to south, has the points of each hemisphere.
    spans = np.split(np.arange(2 * lengths.sum()), np.cumsum([*lengths, *lengths[::-1]])[:-1])
    points = np.stack([np.concatenate(spans[:half]), np.concatenate(spans[: half - 1 : -1])])

    def product(text: str, table: Array, z: Array) -> Array:
        """Takes the two parts as more fields, so that the table stays real."""
        parts = xp.einsum(text, table, xp.concatenate([z.real, z.imag]))
        return lib.lax.complex(*xp.split(parts, 2))

    def northward(x: Array) -> Array:
        return xp.roll((n + 1) * epsilon * x, -1, -1) - epsilon * xp.roll(n * x, 1, -1)

    def div(east: Array, north: Array) -> Array:
        across = n * xp.roll(epsilon * north, -1, -1) - (n + 1) * epsilon * xp.roll(north, 1, -1)
        return (1j * m * east + across) * (1 / RADIUS)

    def energy(start: Array, legendre: Array, table: Array) -> Array:
        def analyse(*fields: Array) -> Array:
            waves = rings.to_waves(table, xp.stack(fields)) * weights[:, None]
            return product("mjn,fjm->fmn", legendre, waves.reshape(len(fields), -1, half))

        def on_grid(state: Array) -> State:
            stream, potential = inverse_laplacian / RADIUS * state[:2]
            u, v = 1j * m * potential - northward(stream), 1j * m * stream + northward(potential)
            waves = product("mjn,fmn->fjm", legendre, xp.stack([u, v, state[0], state[2]]))
            u, v, zeta, h = rings.to_fields(table, waves.reshape(4, 2, half, half))
            return u * secant, v * secant, zeta, h

        def tendency(state: Array) -> Array:
            u, v, zeta, h = on_grid(state)
            spin, mass = (zeta + coriolis) * secant, h * secant
            a, b, c, d, e = analyse(spin * u, spin * v, mass * u, mass * v, (u * u + v * v) / 2)
            head = e + GRAVITY * state[2]
            return is_kept * xp.stack([-div(a, b), div(b, -a) - laplacian * head, -div(c, d)])

        def step(state: Array, _: Any) -> tuple[Array, None]:
            def stage(last: Array, fraction: Array) -> tuple[Array, None]:
                return state + fraction * tendency(last), None

            fractions = dt / np.array([4, 3, 2, 1])
            return decay * lib.lax.scan(stage, state, fractions, unroll=unroll)[0], None

        u, v, h = rings.laid_out(start[:, points])
        u, v, h = analyse(u * secant, v * secant, 10000 + 10 * h)
        first = is_kept * xp.stack([div(v, -u), div(u, v), h])
        u, v, _, h = on_grid(lib.lax.scan(step, first, length=steps)[0])
        return (area * h * (u * u + v * v) / 2).sum()

    tables = map(lib.peer.put, (legendre_table(mu.ravel(), epsilon), rings.table))
    return lib.jit(lib.jax.grad(energy)), lib.noise((3, points.size), 1, -20.0, 20.0), *tables


def sphere_gradient(lib: Jax) -> Program:
    """The stages stay in a loop, as each holds hundreds of FFTs for XLA to compile."""
    return sphere_program(lib, RingFfts, unroll=False)


def sphere_gradient_dense(lib: Jax) -> Program:
    return sphere_program(lib, RingMatrices, unroll=True)


def crystal(lib: Jax, side: int) -> tuple[Array, Array]:
    """The sites of the lattice, and the particles' positions."""
    sites = np.indices((side,) * 3).reshape(3, -1).T
    return sites, lib.cast(SPACING * sites + lib.noise(sites.shape, 1, -0.08, 0.08), "float32")


def pair_energy(lib: Jax, gaps: list[Array], side: int) -> Array:
    """From the separations along each axis."""
    box, xp = SPACING * side, lib.xp
    r2 = sum(xp.square(d - box * xp.rint(d * (1 / box))) for d in gaps)
    is_near = (r2 > 0) & (r2 < CUTOFF**2)
    attraction = 1 / xp.where(is_near, r2, 1) ** 3
    return xp.where(is_near, 2 * attraction * (attraction - 1) - SHIFT, 0).sum()


def listed_pairs_gradient(lib: Jax) -> Program:
    side = lib.size(48, 5)
    sites, positions = crystal(lib, side)
    offsets = [d for d in itertools.product(range(-2, 3), repeat=3) if 0 < np.dot(d, d) <= 6]
    lists = np.stack([(sites + d) % side @ [side * side, side, 1] for d in offsets])

    def energy(x: Array, near: Array) -> Array:
        partners = x.at[near].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return pair_energy(lib, lib.xp.unstack(x - partners, axis=-1), side)

    return lib.jit(lib.jax.grad(energy)), positions, lib.array(lists, "int32")


def all_pairs_gradient(lib: Jax) -> Program:
    side = lib.size(20, 7)

    def energy(x: Array) -> Array:
        return pair_energy(lib, [along[:, None] - along for along in x.T], side)

    return lib.jit(lib.jax.grad(energy)), crystal(lib, side)[1]


def attention_gradient(lib: Jax, dtype: str) -> Program:
    s = (lib.size(8, 1), lib.size(16, 2), lib.size(2048, 24), lib.size(64, 16))

    def loss(x: State, weights: Array) -> Array:
        q, k, v = x
        return lib.cast(lib.attention(q, k, v, s[3] ** -0.5) * weights, "float32").sum()

    q, k = (lib.noise(s, seed, -2.0, 2.0, dtype) for seed in (1, 2))
    v, weights = (lib.noise(s, seed, -1.0, 1.0, dtype) for seed in (3, 4))
    return lib.jit(lib.jax.grad(loss)), (q, k, v), weights


def attention_gradient_f32(lib: Jax) -> Program:
    return attention_gradient(lib, "float32")


def attention_gradient_f16(lib: Jax) -> Program:
    return attention_gradient(lib, "float16")


PROGRAMS = [
    sphere_gradient,
    sphere_gradient_dense,
    listed_pairs_gradient,
    all_pairs_gradient,
    attention_gradient_f32,
    attention_gradient_f16,
]
