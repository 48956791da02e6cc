"""The whole programs for the peers. programs.cpp has the same ones, from the same start."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from peer import Array, Call, Peer, Setup

State: TypeAlias = tuple[Array, ...]
STEPS = 100
EDGES = {
    "denoise_small": 256,
    "denoise_large": 4096,
    "turbulence_small": 256,
    "turbulence_large": 4096,
    "cg": 256,
}


def speckles(*shape: int) -> Array:
    """A hash of each position, between -0.5 and 0.5."""
    bits = np.arange(1, math.prod(shape) + 1, dtype=np.uint32) * np.uint32(2654435761)
    bits = (bits ^ bits >> 15) * np.uint32(2246822519)
    return (((bits ^ bits >> 13) >> 8).astype(np.float32) * 2**-24 - 0.5).reshape(shape)


def repeated(
    p: Peer, steps: int, start: Callable[..., State], step: Callable[..., State], *given: Array
) -> Call:
    """Gives the first part of the last state. JAX compiles the loop, and PyTorch the step.

    The initial arrays must not share memory, or PyTorch would recompile for the second step.
    """
    if p.name == "jax":
        import jax

        def whole(*fixed: Array) -> Array:
            return jax.lax.fori_loop(0, steps, lambda _, s: step(*s, *fixed), start(*fixed))[0]

        return p.call(whole, *given)
    compiled = p.compile(step)

    def run() -> Array:
        state = start(*given)
        for _ in range(steps):
            state = compiled(*state, *given)
        return state[0]

    return run


def denoise(p: Peer, edge: int, steps: int) -> Call:
    xp, step_size, weight = p.xp, 0.25, 0.1

    def start(noisy: Array) -> State:
        return noisy + 0, xp.zeros_like(noisy), xp.zeros_like(noisy)

    def step(u: Array, px: Array, py: Array, noisy: Array) -> State:
        gx = p.pad(u[:, 1:] - u[:, :-1], (0, 0), (0, 1))
        gy = p.pad(u[1:] - u[:-1], (0, 1), (0, 0))
        shrink = 1 / (1 + step_size / weight * xp.sqrt(gx * gx + gy * gy))
        px, py = (px + step_size * gx) * shrink, (py + step_size * gy) * shrink
        left, above = p.pad(px[:, :-1], (0, 0), (1, 0)), p.pad(py[:-1], (1, 0), (0, 0))
        return noisy + (px - left) + (py - above), px, py

    return repeated(p, steps, start, step, p.put(speckles(edge, edge)))


def turbulence(p: Peer, edge: int, steps: int) -> Call:
    """Its result is the spectrum of the vorticity."""
    fft, dt, viscosity = p.xp.fft, 1 / edge, 64 / edge**2

    def step(w: Array, *given: Array) -> State:
        _, ikx, iky, k2, is_kept, decay = given

        def inverse(spectrum: Array) -> Array:
            return fft.irfft2(spectrum, s=(edge, edge), norm="forward")

        def advection(w: Array) -> Array:
            stream = w / k2
            u, v = inverse(iky * stream), inverse(-ikx * stream)
            flux = u * inverse(ikx * w) + v * inverse(iky * w)
            return -fft.rfft2(flux, norm="forward") * is_kept

        a = advection(w)
        b = advection(decay * (w + dt / 2 * a))
        c = advection(decay * w + dt / 2 * b)
        d = advection(decay * (decay * w + dt * c))
        return (decay * (decay * (w + dt / 6 * a) + dt / 3 * (b + c)) + dt / 6 * d,)

    kx, ky = np.fft.rfftfreq(edge, 1 / edge), np.fft.fftfreq(edge, 1 / edge)[:, None]
    k2 = kx**2 + ky**2
    is_kept = (np.maximum(abs(kx), abs(ky)) < edge / 3) & (k2 > 0)
    w = np.fft.rfft2(speckles(edge, edge), norm="forward")
    w = w * (is_kept * k2 * np.exp(-k2 / (edge / 32) ** 2))
    # Each wave with kx > 0 stands for its mirror image too.
    w /= np.sqrt(np.sum(np.where(kx > 0, 2, 1) * abs(w) ** 2 / np.maximum(k2, 1)))
    given = [
        *(a.astype(np.complex64) for a in (w, 1j * kx, 1j * ky)),
        np.maximum(k2, 1).astype(np.float32),
        is_kept,
        np.exp(-viscosity * dt / 2 * k2).astype(np.float32),
    ]
    on_device = [p.put(np.ascontiguousarray(a)) for a in given]
    return repeated(p, steps, lambda w, *_: (w + 0,), step, *on_device)


def cg(p: Peer, edge: int, steps: int) -> Call:
    xp = p.xp

    def stiffness(x: Array) -> Array:
        u = p.pad(x, (1, 1), (1, 1), (1, 1))
        c, lo, hi = slice(1, -1), slice(None, -2), slice(2, None)
        near = u[lo, c, c] + u[hi, c, c] + u[c, lo, c] + u[c, hi, c] + u[c, c, lo] + u[c, c, hi]
        return 6 * x - near

    def start(b: Array) -> State:
        return xp.zeros_like(b), b + 0, b + 0, xp.sum(b * b)

    def step(x: Array, residual: Array, direction: Array, squares: Array, _: Array) -> State:
        image = stiffness(direction)
        length = squares / xp.sum(direction * image)
        x, residual = x + length * direction, residual - length * image
        new_squares = xp.sum(residual * residual)
        return x, residual, residual + new_squares / squares * direction, new_squares

    return repeated(p, steps, start, step, p.put(speckles(edge, edge, edge)))


def program(p: Peer, name: str, edge: int, steps: int) -> Call | None:
    if p.name == "torch":
        return None
    makers = {"denoise": denoise, "turbulence": turbulence, "cg": cg}
    return makers[name.partition("_")[0]](p, edge, steps)


def workloads(p: Peer) -> dict[str, Setup]:
    """Eager PyTorch is left out."""
    return {name: partial(program, p, name, edge, STEPS) for name, edge in EDGES.items()}
