"""Random formulas over random views, types and overlaps. Results must have NumPy's very values."""

import numpy as np
from random_views import (
    Pair,
    permuted,
    pick,
    random_shape,
    random_step,
    regrouped,
    sliced,
    strided_view,
)
from session import BFLOAT16, PAD_MODES, TYPES, Case, cast, kind, operand, promote

PLACES = ["device", "device", "pinned", "unified", "cpu", "other"]
# Operations that give the same bits everywhere, and the kinds of element that each takes.
UNARY = {
    "negative": (1, 2, 3),
    "abs": (0, 1, 2),
    "sqrt": (2,),
    "floor": (2,),
    "conj": (3,),
    "bitwise_not": (0, 1),
}
BINARY = {
    "add": (0, 1, 2, 3),
    "subtract": (1, 2, 3),
    "multiply": (0, 1, 2),
    "floor_divide": (1,),
    "mod": (1,),
    "bitwise_xor": (0, 1),
    "not_equal": (0, 1, 2, 3),
    "less": (0, 1, 2),
    "maximum": (0, 1, 2),
}


def with_scalar(dtype, scalar):
    if kind(np.asarray(scalar).dtype) <= kind(dtype):
        return dtype
    return np.result_type("float32" if dtype == BFLOAT16 else dtype, scalar)


class Formulas:
    """Makes a random formula of a wanted shape."""

    def __init__(self, case, rng, place="device", shared=None):
        self.case, self.rng, self.place, self.shared = case, rng, place, shared
        self.types = [pick(rng, TYPES) for _ in range(2)]

    def make(self, shape, depth):
        forms = [
            self.unary,
            self.binary,
            self.binary,
            self.binary,
            self.scaled,
            self.cast,
            self.where,
        ]
        if shape:
            forms += [
                self.roll,
                self.pad,
                self.concatenate,
                self.stack,
                self.slice,
                self.permute,
                self.reshape,
            ]
        pair = pick(self.rng, forms)(shape, depth - 1) if depth > 0 else self.leaf(shape)
        return Pair(pair.handle, np.asarray(pair.values))

    def leaf(self, shape):
        """Where it can, a view of the array that is about to be written."""
        base = self.shared
        if base and base.values.ndim == len(shape) and self.rng.random() < 0.7:
            view = permuted(self.case, base, self.rng.permutation(len(shape)))
            room = np.subtract(view.values.shape, shape)
            if np.all(room >= 0):
                starts = [int(self.rng.integers(spare + 1)) for spare in room]
                return sliced(
                    self.case,
                    view,
                    tuple(slice(s, s + n) for s, n in zip(starts, shape, strict=True)),
                )
        return strided_view(self.case, self.rng, pick(self.rng, self.types), shape, self.place)[0]

    def lazy(self, shape, depth):
        handle, values = self.make(shape, depth)
        return Pair(self.case.make("lazy", handle), values)

    def broadcasting(self, shape, depth):
        if self.rng.random() < 0.4:
            shape = tuple(
                pick(self.rng, [1, n]) for n in shape[self.rng.integers(len(shape) + 1) :]
            )
        return self.make(shape, depth)

    def unary(self, shape, depth):
        handle, values = self.make(shape, depth)
        name = pick(
            self.rng, [name for name, kinds in UNARY.items() if kind(values.dtype) in kinds]
        )
        return Pair(self.case.op(name, handle), getattr(np, name)(values))

    def combine(self, operands, dtype):
        name = pick(self.rng, [name for name, kinds in BINARY.items() if kind(dtype) in kinds])
        handles, values = zip(*operands[:: pick(self.rng, [1, -1])], strict=True)
        by_value = name in ("less", "not_equal") and all(
            kind(np.asarray(v).dtype) == 1 for v in values
        )
        return Pair(
            self.case.op(name, *handles),
            getattr(np, name)(*(v if by_value else cast(v, dtype) for v in values)),
        )

    def binary(self, shape, depth):
        a, b = self.make(shape, depth), self.broadcasting(shape, depth // 2)
        return self.combine([a, b], promote(a.values.dtype, b.values.dtype))

    def scaled(self, shape, depth):
        a, scalar = self.make(shape, depth), pick(self.rng, [True, 3, 100, 0.1, -2.5, 1.5 - 2j])
        return self.combine([a, (scalar, scalar)], with_scalar(a.values.dtype, scalar))

    def cast(self, shape, depth):
        (handle, values), dtype = self.make(shape, depth), pick(self.rng, self.types)
        return Pair(self.case.make("cast", handle, dtype), cast(values, dtype))

    def where(self, shape, depth):
        test, a, b = (
            self.broadcasting(shape, depth // 2),
            self.make(shape, depth),
            self.broadcasting(shape, 0),
        )
        dtype = promote(a.values.dtype, b.values.dtype)
        values = np.where(test.values != 0, cast(a.values, dtype), cast(b.values, dtype))
        return Pair(self.case.op("where", test.handle, a.handle, b.handle), values)

    def roll(self, shape, depth):
        handle, values = self.make(shape, depth)
        axes = pick(self.rng, [None, [-1], [0], [0, -1]])
        shifts = [int(self.rng.integers(-40, 40)) for _ in axes or [0]]
        return Pair(self.case.make("roll", handle, shifts, axes), np.roll(values, shifts, axes))

    def pad(self, shape, depth):
        inner = tuple(int(self.rng.integers(min(n, 1), n + 1)) for n in shape)
        before = [int(self.rng.integers(n - m + 1)) for n, m in zip(shape, inner, strict=True)]
        widths = [(b, n - m - b) for b, n, m in zip(before, shape, inner, strict=True)]
        (handle, values), mode = self.make(inner, depth), pick(self.rng, PAD_MODES)
        handle = self.case.make(
            "pad", handle, sum(widths, ()), PAD_MODES.index(mode), operand(True)
        )
        return Pair(
            handle,
            np.pad(values, widths, mode, **({"constant_values": 1} if mode == "constant" else {})),
        )

    def join(self, name, parts, axis):
        dtype = parts[0].values.dtype
        for part in parts:
            dtype = promote(dtype, part.values.dtype)
        values = getattr(np, name)([cast(part.values, dtype) for part in parts], axis)
        return Pair(self.case.make(name, [part.handle for part in parts], axis), values)

    def concatenate(self, shape, depth):
        axis, count = int(self.rng.integers(len(shape))), pick(self.rng, [1, 2, 2, 3, 14])
        cuts = np.diff([0, *sorted(self.rng.integers(0, shape[axis] + 1, count - 1)), shape[axis]])
        parts = [
            self.make((*shape[:axis], int(n), *shape[axis + 1 :]), depth // count) for n in cuts
        ]
        return self.join("concatenate", parts, axis)

    def stack(self, shape, depth):
        axis = int(np.argmin(shape))
        if not 0 < shape[axis] < 5:
            return self.make(shape, depth)
        return self.join(
            "stack",
            [self.make(shape[:axis] + shape[axis + 1 :], depth // 2) for _ in range(shape[axis])],
            axis,
        )

    def slice(self, shape, depth):
        whole = self.lazy((2 * shape[0] + 1, 2, *shape[1:]), depth // 2)
        return sliced(
            self.case, whole, (pick(self.rng, [slice(1, None, 2), slice(-2, None, -2)]), -1)
        )

    def permute(self, shape, depth):
        order = self.rng.permutation(len(shape))
        return permuted(
            self.case, self.lazy(tuple(shape[axis] for axis in order), depth), np.argsort(order)
        )

    def reshape(self, shape, depth):
        handle, values = self.lazy(regrouped(self.rng, int(np.prod(shape))), depth)
        return Pair(self.case.make("reshape", handle, shape), values.reshape(shape))


class RandomFormulas(Case):
    def test_chains_of_views(self):
        for rng in self.rounds(150):
            view, base = strided_view(
                self, rng, pick(rng, TYPES), random_shape(rng), pick(rng, PLACES)
            )
            for _ in range(rng.integers(1, 5)):
                view = random_step(self, rng, view)
            self.assert_same(view.handle, view.values)
            self.ask("assign", view.handle, self.put(np.ones((), bool)))
            view.values[...] = True
            self.assert_same(*base)

    def test_copies_between_places(self):
        for rng in self.rounds(200):
            dtype, shape = pick(rng, TYPES), random_shape(rng, 20000)
            destination, base = strided_view(self, rng, dtype, shape, pick(rng, PLACES))
            source_shape = tuple(1 if rng.random() < 0.1 else n for n in shape)
            source, _ = strided_view(self, rng, dtype, source_shape, pick(rng, PLACES))
            self.ask("assign", destination.handle, source.handle)
            destination.values[...] = source.values
            self.assert_same(*base)

    def test_formulas_into_views(self):
        for rng in self.rounds(200):
            shape, dtype, place = random_shape(rng), pick(rng, TYPES), pick(rng, PLACES[:4])
            destination, base = strided_view(self, rng, dtype, shape, place)
            if rng.random() < 0.1:
                source = Formulas(self, rng, "cpu").make(shape, 2)
            else:
                source = Formulas(self, rng, place, base).make(shape, rng.integers(5))
            self.ask("assign", destination.handle, source.handle)
            destination.values[...] = cast(source.values, dtype)
            self.assert_same(*base)

    def test_views_of_formulas(self):
        for rng in self.rounds(60):
            pair = Formulas(self, rng).lazy(random_shape(rng), 2)
            for _ in range(rng.integers(1, 4)):
                pair = random_step(self, rng, pair, lazy=True)
            self.assert_same(*pair)

    def test_reinterpret(self):
        for rng in self.rounds(30):
            old, new = pick(rng, TYPES[1:9]), pick(rng, TYPES[1:9])
            values = rng.integers(0, 256, (3, 5, 32), "uint8").view(old)
            view = sliced(
                self, Pair(self.put(values), values), (slice(None, None, -1), slice(1, None, 2))
            )
            self.assert_same(self.make("reinterpret", view.handle, new), view.values.view(new))
