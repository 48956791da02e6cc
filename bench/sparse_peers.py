"""The sparse matrices of algebra.cpp for the peers, and conjugate gradients on one of them."""

import importlib
import inspect

import numpy as np
from peer import Array, Call, Peer

TOLERANCE = 1e-3


def matrix(p: Peer, values: Array, columns: Array, lengths: Array) -> Array:
    """A square CSR matrix in the library's own type. On a GPU, all multiply by cuSPARSE."""
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    parts, shape = tuple(map(p.put, (values, columns, starts))), (len(lengths), len(lengths))
    if p.torch:
        return p.xp.sparse_csr_tensor(*parts[::-1], shape)
    modules = {
        "numpy": "scipy.sparse",
        "cupy": "cupyx.scipy.sparse",
        "jax": "jax.experimental.sparse",
    }
    module = importlib.import_module(modules[p.name])
    return getattr(module, "CSR" if p.name == "jax" else "csr_matrix")(parts, shape=shape)


def laplacian(p: Peer, edge: int, factor: int = 1) -> Array:
    steps = np.array([-(edge**2), -edge, -1, 0, 1, edge, edge**2], np.int32)
    point = np.arange(edge**3, dtype=np.int32)[:, None]
    moved = point // np.maximum(abs(steps), 1) % edge + np.sign(steps)
    inside = (moved >= 0) & (moved < edge)
    values = np.broadcast_to(factor * np.where(steps == 0, -6, 1).astype(np.float32), inside.shape)
    return matrix(p, values[inside], (point + steps)[inside], inside.sum(1))


def graph(p: Peer, size: int) -> Array:
    starts = (16.0 * size * np.sqrt(np.sqrt(np.arange(size + 1) / size))).astype(np.int64)
    lengths = np.minimum(np.diff(starts), size)
    rows = np.repeat(np.arange(size), lengths)
    within = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
    columns = np.sort(rows * size + (rows + within * 1000003) % size) % size
    return matrix(p, np.ones(len(rows), np.float32), columns.astype(np.int32), lengths)


def product(p: Peer, a: Array) -> Call:
    return p.call(lambda m, x: m @ x, a, p.random(a.shape[0]))


def torch_cg(p: Peer, a: Array, b: Array) -> Call:
    """PyTorch has no solver. Its iterations are counted beforehand, so that it tests nothing."""

    def fused(x: Array, r: Array, direction: Array, image: Array, squares: Array) -> Array:
        length = squares / (direction * image).sum()
        r -= length * image
        new_squares = (r * r).sum()
        x += length * direction
        direction.copy_(r + new_squares / squares * direction)
        return new_squares

    def eager(x: Array, r: Array, direction: Array, image: Array, squares: Array) -> Array:
        """Waiting for the factors costs less than broadcasting them as tensors."""
        length = float(squares / direction.dot(image))
        x.add_(direction, alpha=length)
        r.sub_(image, alpha=length)
        new_squares = r.dot(r)
        p.xp.add(r, direction, alpha=float(new_squares / squares), out=direction)
        return new_squares

    update, target = eager if p.name == "torch" else p.compile(fused), TOLERANCE**2 * b.dot(b)

    def solve(count: int | None) -> tuple[Array, int]:
        x, r, direction, squares, done = p.xp.zeros_like(b), b.clone(), b.clone(), b.dot(b), 0
        while squares > target if count is None else done < count:
            squares, done = update(x, r, direction, a @ direction, squares), done + 1
        return x, done

    iterations = solve(None)[1]
    return lambda: solve(iterations)[0]


def cg(p: Peer, edge: int) -> Call:
    a, b = laplacian(p, edge, -1), p.random(edge**3)
    if p.torch:
        run = torch_cg(p, a, b)
    elif p.name == "jax":
        # A BCOO with a batch for each row, which XLA multiplies itself, is slower than this CSR.
        solve = importlib.import_module("jax.scipy.sparse.linalg").cg
        run = p.call(lambda m, right: solve(lambda x: m @ x, right, tol=TOLERANCE)[0], a, b)
    else:
        solve = importlib.import_module("cupyx.scipy.sparse.linalg").cg
        # CuPy 14 renamed the tolerance.
        name = "rtol" if "rtol" in inspect.signature(solve).parameters else "tol"
        run = p.call(lambda: solve(a, b, **{name: TOLERANCE})[0])
    norm = p.xp.linalg.norm
    if not norm(b - a @ run()) < 1.1 * TOLERANCE * norm(b):
        raise RuntimeError("the residual is large")
    return run
