"""What the suite's programs need from a peer, so that each is written once for all of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from peer import Array, Peer

Function: TypeAlias = Callable[..., Any]
State: TypeAlias = tuple[Array, ...]
Program: TypeAlias = tuple[Any, ...]
"""A function, followed by its arguments."""

IN, LO, HI = slice(1, -1), slice(None, -2), slice(2, None)
HEAD, TAIL, ALL = slice(None, -1), slice(1, None), slice(None)
PRIME = 2147483647


class Backend:
    """NumPy and CuPy. The other libraries override what they spell differently."""

    def __init__(self, peer: Peer, small: bool) -> None:
        self.peer, self.xp, self.small = peer, peer.xp, small

    def size(self, full: int, small: int) -> int:
        return small if self.small else full

    def jit(self, f: Function) -> Function:
        """Compiles a whole program that has no loop."""
        return self.peer.compile(f)

    def step(self, f: Function) -> Function:
        """Marks the body of a loop, which is what PyTorch compiles."""
        return f

    def whole(self, f: Function) -> Function:
        """Marks a whole program of loops or library calls, which is what JAX compiles."""
        return f

    def noise(
        self, shape: Sequence[int], seed: int, low: float = 0, high: float = 1, dtype: str = ""
    ) -> Array:
        """The same numbers as `Row::noise` in row.hpp. They are doubles by default."""
        h = ((self.arange(math.prod(shape)) + 1000003 * seed) * 48271 + 11) % PRIME
        for shift in (12345, 6789):
            h = (h * h + shift) % PRIME
        x = (self.cast(h, "float64") * ((high - low) / PRIME) + low).reshape(shape)
        return self.cast(self.cast(x, "float32") if dtype == "float16" else x, dtype or "float64")

    def noise32(self, shape: Sequence[int], seed: int, low: float = 0, high: float = 1) -> Array:
        return self.noise(shape, seed, low, high, "float32")

    def weights(self, shape: Sequence[int], seed: int, fan_in: int) -> Array:
        bound = math.sqrt(3 / fan_in)
        return self.noise32(shape, seed, -bound, bound)

    def checksum(self, result: Any) -> float:
        """As in row.hpp. Of a dictionary, only the entry `values` counts."""
        if isinstance(result, dict):
            return self.checksum(result["values"])
        if isinstance(result, tuple | list):
            return sum(map(self.checksum, result))
        x = self.cast(abs(result.reshape(-1)), "float64")
        return float((x * (1 + self.arange(x.shape[0]) % 13)).sum())

    def release(self) -> None:
        """Frees what the last program left in the library's caches."""
        if self.peer.name == "cupy":
            self.xp.get_default_memory_pool().free_all_blocks()

    def arange(self, n: int) -> Array:
        return self.xp.arange(n, dtype="int64")

    def zeros(self, shape: Sequence[int], dtype: str = "float64") -> Array:
        return self.xp.zeros(shape, dtype=dtype)

    def array(self, values: Any, dtype: str) -> Array:
        return self.xp.asarray(values, dtype=dtype)

    def cast(self, x: Array, dtype: str) -> Array:
        return x.astype(dtype, copy=False)

    def copy(self, x: Array) -> Array:
        return x.copy()

    def border(self, x: Array) -> Array:
        """Adds one zero at both ends of each axis."""
        return self.peer.pad(x, *[(1, 1)] * x.ndim)

    def put(self, x: Array, where: Any, value: Array) -> Array:
        """Like the other updates, it works in place where the library can, and returns `x`."""
        x[where] = value
        return x

    def add(self, x: Array, where: Any, value: Array) -> Array:
        x[where] += value
        return x

    def add_rows(self, x: Array, rows: Array, values: Array) -> Array:
        self.xp.add.at(x, rows, values)
        return x

    def at(self, x: Array, k: Array, axis: int) -> Array:
        """The slice at `k`, which is the counter of `counted`."""
        return x[(ALL,) * axis + (k,)]

    def put_at(self, x: Array, k: Array, value: Array, axis: int) -> Array:
        return self.put(x, (ALL,) * axis + (k,), value)

    def loop(self, n: int, body: Function, *state: Array, unroll: int = 1) -> State:
        """`body(*state)` returns the next state. Only JAX, which compiles the loop, unrolls it."""
        for _ in range(n):
            state = body(*state)
        return state

    def counted(self, n: int, body: Function, *state: Array, unroll: int = 1) -> State:
        """`body(k, *state)` returns the next state."""
        for k in range(n):
            state = body(k, *state)
        return state

    def histogram(self, x: Array, bins: int, weights: Array = None) -> Array:
        return self.xp.histogram(x, bins, weights=weights)[0]

    def top_k(self, x: Array, k: int) -> State:
        order = self.xp.argsort(-x, -1)[:, :k]  # CuPy's argpartition is a whole sort too
        return self.xp.take_along_axis(x, order, -1), order

    def relu(self, x: Array) -> Array:
        return self.xp.maximum(x, 0)

    def var(self, x: Array, axes: Sequence[int]) -> Array:
        return x.var(axes, keepdims=True)

    def softmax(self, x: Array) -> Array:
        e = self.xp.exp(x - x.max(-1, keepdims=True))
        e /= e.sum(-1, keepdims=True)
        return e

    def attention(self, q: Array, k: Array, v: Array, scale: float) -> Array:
        return self.softmax(q @ k.swapaxes(-1, -2) * scale) @ v

    def conv(self, x: Array, w: Array, padding: int = 0) -> Array:
        """One product with the stacked shifts, because CuPy has no convolution layer."""
        if padding:
            x = self.xp.pad(x, ((0, 0), (0, 0), (padding, padding), (padding, padding)))
        taps = w.shape[2]
        n, rows, columns = x.shape[0], x.shape[2] - taps + 1, x.shape[3] - taps + 1
        if taps > 1:
            shifts = [(i, j) for i in range(taps) for j in range(taps)]
            x = self.xp.stack([x[:, :, i : i + rows, j : j + columns] for i, j in shifts], 2)
        product = w.reshape(w.shape[0], -1) @ x.reshape(n, -1, rows * columns)
        return product.reshape(n, -1, rows, columns)


class Jax(Backend):
    def __init__(self, peer: Peer, small: bool) -> None:
        import jax

        super().__init__(peer, small)
        self.jax, self.lax = jax, jax.lax

    def whole(self, f: Function) -> Function:
        return self.jit(f)

    def noise(
        self, shape: Sequence[int], seed: int, low: float = 0, high: float = 1, dtype: str = ""
    ) -> Array:
        """Compiles one kernel, and not one for each operation."""
        return self.jit(lambda seed: Backend.noise(self, shape, seed, low, high, dtype))(seed)

    def copy(self, x: Array) -> Array:
        return x

    def put(self, x: Array, where: Any, value: Array) -> Array:
        return x.at[where].set(value)

    def add(self, x: Array, where: Any, value: Array) -> Array:
        return x.at[where].add(value)

    def add_rows(self, x: Array, rows: Array, values: Array) -> Array:
        return x.at[rows].add(values)

    def at(self, x: Array, k: Array, axis: int) -> Array:
        return self.lax.dynamic_index_in_dim(x, k, axis, keepdims=False)

    def put_at(self, x: Array, k: Array, value: Array, axis: int) -> Array:
        return self.lax.dynamic_update_index_in_dim(x, value, k, axis)

    def loop(self, n: int, body: Function, *state: Array, unroll: int = 1) -> State:
        return self.counted(n, lambda _, *s: body(*s), *state, unroll=unroll)

    def counted(self, n: int, body: Function, *state: Array, unroll: int = 1) -> State:
        return tuple(self.lax.fori_loop(0, n, lambda k, s: body(k, *s), state, unroll=unroll))

    def top_k(self, x: Array, k: int) -> State:
        return tuple(self.lax.top_k(x, k))

    def softmax(self, x: Array) -> Array:
        return self.jax.nn.softmax(x)

    def attention(self, q: Array, k: Array, v: Array, scale: float) -> Array:
        # "highest" only serves to turn TF32 off, and would slow 16-bit products.
        with self.jax.default_matmul_precision("default" if q.itemsize == 2 else "highest"):
            return super().attention(q, k, v, scale)

    def conv(self, x: Array, w: Array, padding: int = 0) -> Array:
        return self.lax.conv_general_dilated(x, w, (1, 1), [(padding, padding)] * 2)


class Torch(Backend):
    def __init__(self, peer: Peer, small: bool) -> None:
        super().__init__(peer, small)
        self.device, self.functional = "cpu" if peer.cpu else "cuda", peer.xp.nn.functional
        self.counters: list[Array] = []

    def step(self, f: Function) -> Function:
        return self.jit(f)

    def release(self) -> None:
        self.xp.compiler.reset()
        if not self.peer.cpu:
            self.xp.cuda.empty_cache()

    def arange(self, n: int) -> Array:
        return self.xp.arange(n, device=self.device)

    def zeros(self, shape: Sequence[int], dtype: str = "float64") -> Array:
        return self.xp.zeros(shape, dtype=getattr(self.xp, dtype), device=self.device)

    def array(self, values: Any, dtype: str) -> Array:
        return self.xp.tensor(values, dtype=getattr(self.xp, dtype), device=self.device)

    def cast(self, x: Array, dtype: str) -> Array:
        return x.to(getattr(self.xp, dtype))

    def copy(self, x: Array) -> Array:
        return x.clone(memory_format=self.xp.contiguous_format)

    def add_rows(self, x: Array, rows: Array, values: Array) -> Array:
        return x.index_add_(0, rows, values)

    def at(self, x: Array, k: Array, axis: int) -> Array:
        return x.index_select(axis, k).squeeze(axis)

    def put_at(self, x: Array, k: Array, value: Array, axis: int) -> Array:
        return x.index_copy_(axis, k, value.unsqueeze(axis))

    def counted(self, n: int, body: Function, *state: Array, unroll: int = 1) -> State:
        """The counter is a tensor of one element, so that the body compiles only once."""
        self.counters += [self.array([k], "int64") for k in range(len(self.counters), n)]
        for k in self.counters[:n]:
            state = body(k, *state)
        return state

    def histogram(self, x: Array, bins: int, weights: Array = None) -> Array:
        """`torch.histogram` has no CUDA kernel, and `histc` takes no weights."""
        low, high = x.min(), x.max()
        which = self.xp.clip(self.cast((x - low) * (bins / (high - low)), "int64"), 0, bins - 1)
        return self.xp.bincount(which, weights=weights, minlength=bins)

    def top_k(self, x: Array, k: int) -> State:
        return tuple(self.xp.topk(x, k))

    def relu(self, x: Array) -> Array:
        return self.xp.relu(x)

    def var(self, x: Array, axes: Sequence[int]) -> Array:
        return self.xp.var(x, dim=axes, correction=0, keepdim=True)

    def attention(self, q: Array, k: Array, v: Array, scale: float) -> Array:
        return self.functional.scaled_dot_product_attention(q, k, v, scale=scale)

    def conv(self, x: Array, w: Array, padding: int = 0) -> Array:
        return self.functional.conv2d(x, w, padding=padding)


def backend_for(peer: Peer, small: bool) -> Backend:
    return (Torch if peer.torch else Jax if peer.name == "jax" else Backend)(peer, small)
