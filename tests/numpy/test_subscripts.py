"""Index arrays and masks as subscripts, against NumPy: untraced, traced, exported and as slopes."""

import numpy as np
from programs import Programs
from random_views import Pair, any_operand, pick, random_keys, strided_view
from session import TYPES, WeftError, operand, subscript
from test_indexing import whole_numbers

UPDATES = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}


def is_mask(key):
    return isinstance(key, Pair) and key.values.dtype == bool


def theirs(keys):
    """With an ellipsis, NumPy gives an array and not a scalar. At the end it separates nothing."""
    plain = tuple(key.values if isinstance(key, Pair) else key for key in keys)
    return plain if any(key is ... for key in keys) else (*plain, ...)


def ours(keys):
    return [subscript(key.handle if isinstance(key, Pair) else key) for key in keys]


def written(array, keys, how, values):
    """Flat and contiguous, NumPy writes in order, so the last value stays."""
    places = np.arange(array.size).reshape(array.shape)[theirs(keys)]
    flat, each = array.flatten(), np.broadcast_to(values, places.shape).flatten()
    if how in ("add", "subtract"):
        UPDATES[how].at(flat, places.ravel(), each)
    else:
        flat[places.ravel()] = UPDATES[how](flat[places.ravel()], each) if how else each
    return flat.reshape(array.shape)


class Subscripts(Programs):
    def index(self, rng, extent, shape):
        def fill(rng, dtype, shape):
            low = -extent if dtype.kind == "i" else 0
            return np.asarray(rng.integers(low, extent, shape)).astype(dtype)

        dtype = np.dtype(pick(rng, ["int64", "int64", "int32", "uint8"]))
        return any_operand(self, rng, dtype, shape, fill)

    def keys(self, rng, shape, form):
        """`form` is "slice" for 0-d indices, "mask" for one mask among those, or "any"."""
        keys = list(random_keys(rng, shape))
        named = [i for i, key in enumerate(keys) if key is not None and key is not ...]
        if not named:
            return self.keys(rng, shape, form)
        end = keys.index(...) if ... in keys else len(keys)
        axes = {i: n if i < end else n - len(named) for n, i in enumerate(named)}
        chosen = [int(i) for i in rng.permutation(named)[: rng.integers(1, 4)]]
        joint = pick(rng, [(3,), (1,), (40,), (2, 5), (0,)]) if form == "any" else ()
        covered = []
        if form == "mask" or (form == "any" and rng.random() < 0.2):
            first = chosen.pop()
            covered = [first + 1] if first + 1 in named and rng.random() < 0.5 else []
            mask = rng.random([shape[axes[i]] for i in (first, *covered)]) < pick(rng, [0.2, 0.7])
            keys[first] = Pair(self.put(mask), mask)
            joint = joint and (int(mask.sum()),)
        for i in chosen:
            own = tuple(pick(rng, [1, n, n]) for n in joint)[pick(rng, [0, 0, 0, 1]) :]
            keys[i] = self.index(rng, shape[axes[i]], own)
        return [key for i, key in enumerate(keys) if i not in covered]

    def case(self, rng, dtype):
        shape = tuple(pick(rng, [1, 2, 3, 5, 9]) for _ in range(rng.integers(1, 5)))
        form = pick(rng, ["slice", "mask", "any", "any"])
        return form, shape, self.keys(rng, shape, form), np.dtype(dtype)

    def values_for(self, rng, dtype, selected):
        shape = tuple(pick(rng, [1, n, n]) for n in selected)[pick(rng, [0, 0, 1, 4]) :]
        return any_operand(self, rng, dtype, shape, whole_numbers)

    def write(self, target, keys, how, values):
        if how:
            self.ask("update_at", target, how, operand(values), *ours(keys))
        else:
            self.ask("assign_at", target, values, *ours(keys))

    def test_reads(self):
        for rng in self.rounds(32):
            _, shape, keys, dtype = self.case(rng, pick(rng, TYPES))
            source = any_operand(self, rng, dtype, shape)
            result = self.make("elements_at", source.handle, *ours(keys))
            self.assert_same(result, source.values[theirs(keys)])

    def test_writes(self):
        for rng in self.rounds(32):
            form, shape, keys, dtype = self.case(rng, pick(rng, TYPES[1:]))
            how = pick(rng, [None, None, "add", "subtract", "multiply"])
            with self.recording() as function:
                target, base = strided_view(self, rng, dtype, shape, fill=whole_numbers)
                values = self.values_for(rng, dtype, target.values[theirs(keys)].shape)
                self.write(target.handle, keys, how, values.handle)
                function.results = [base.handle]
            target.values[...] = written(target.values, keys, how, values.values)
            self.assert_same(*base)
            try:
                self.assert_alike(self.replay(["jit"], function), [base.values], 0)
            except WeftError as error:
                # A trace cannot count a mask that broadcasts with indices, or has no values.
                self.assertIn("cannot be traced", str(error))
                self.assertTrue(any(map(is_mask, keys)), self.log)
                self.assertTrue(form == "any" or values.values.size == 0, self.log)

    def test_derivatives_and_export(self):
        """Two writes to an argument and a read, which are linear in the three arrays."""
        for rng in self.rounds(16):
            _, shape, _, _ = self.case(rng, "float64")
            first = self.keys(rng, shape, pick(rng, ["slice", "mask", "any"]))
            second, last = (self.keys(rng, shape, pick(rng, ["slice", "any"])) for _ in range(2))
            arrays = [[key for key in keys if isinstance(key, Pair)] for keys in (first, second)]
            if any(map(is_mask, [*second, *last])) or (
                any(map(is_mask, first)) and sum(key.values.ndim > 0 for key in arrays[0]) > 1
            ):
                continue
            hows = [pick(rng, [None, "add", "subtract"]) for _ in range(2)]
            shapes = [shape, *(np.zeros(shape)[theirs(keys)].shape for keys in (first, second))]
            shapes[1] = shapes[1] if np.prod(shapes[1]) and rng.random() < 0.7 else ()

            def model(x, u, v, keys=(first, second, last), hows=hows):
                y = written(written(x, keys[0], hows[0], u), keys[1], hows[1], v)
                return np.concatenate([y.ravel(), y[theirs(keys[2])].ravel()])

            inputs = [np.asarray(rng.integers(-9, 9, each), "float64") for each in shapes]
            handles = [self.put(each) for each in inputs]
            with self.recording(handles) as function:
                y = self.make("evaluate", handles[0])
                self.write(y, first, hows[0], handles[1])
                self.write(y, second, hows[1], handles[2])
                parts = [self.make("lazy", y), self.make("elements_at", y, *ours(last))]
                flat = [self.make("reshape", part, [-1]) for part in parts]
                function.results = [self.make("concatenate", flat, 0)]
            expected = model(*inputs)
            self.assert_alike(self.replay(["jit"], function, handles), [expected], 0)
            self.assert_alike(self.by_xla([], function, handles), [expected], 0)

            cotangent = rng.integers(-9, 9, expected.shape).astype("float64")
            slopes = self.replay(["vjp", "jit"], function, [*handles, self.put(cotangent)])
            for i, slope in enumerate(slopes):
                direction = [
                    rng.integers(-99, 99, s) * (i == k) * 1.0 for k, s in enumerate(shapes)
                ]
                change = model(*map(np.asarray, direction))
                self.assertEqual(np.vdot(slope, direction[i]), np.vdot(cotangent, change), self.log)
