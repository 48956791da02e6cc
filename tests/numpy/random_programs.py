"""Random programs with views, mutation, aliased arguments, control flow and host state."""

import numpy as np
from programs import script
from random_views import Pair, pick, random_step, sliced, strided_view
from session import HostNumber, kind, random_values


class Author:
    """Writes a program. Each array has a NumPy twin, of which only the shape and strides count."""

    def __init__(self, case, rng, dtype, arrays):
        self.case, self.rng, self.dtype, self.arrays = case, rng, dtype, list(arrays)

    def view(self):
        pair = pick(self.rng, self.arrays)
        for _ in range(pick(self.rng, [0, 0, 1, 1, 2])):
            step = random_step(self.case, self.rng, pair)
            pair = step if step.values.size else pair
        return pair

    def operand(self, shape):
        """Some view, made to fit the shape."""
        case, rng = self.case, self.rng
        handle, values = self.view()
        same = [pair for pair in self.arrays if pair.values.shape == shape]
        if values.shape != shape and same and rng.random() < 0.7:
            handle, values = pick(rng, same)
        if values.shape == shape:
            return handle
        flat = case.make("reshape", case.make("lazy", handle), [-1])
        count = int(np.prod(shape))
        if count <= values.size:
            return case.make("reshape", case.make("slice", flat, f"range 0 {count} 1"), shape)
        indices = case.put(rng.integers(values.size, size=shape))
        return case.make("take", flat, indices, 0)

    def formula(self, shape, depth=2):
        case, rng = self.case, self.rng
        choice = pick(rng, ["leaf", "binary", "binary", "unary", "roll", "reduce", "scan", "where"])
        if depth == 0 or choice == "leaf":
            return self.operand(shape)
        first = self.formula(shape, depth - 1)
        axis = int(rng.integers(len(shape))) if shape else None
        if choice == "unary":
            names = ["sin", "tanh"] if kind(self.dtype) == 2 else ["negative", "bitwise_not"]
            return case.op(pick(rng, names), first)
        if choice == "roll" and shape:
            return case.make("roll", first, [int(rng.integers(-3, 4))], [axis])
        if choice == "scan" and shape:
            return case.tool("accumulated", pick(rng, ["sum", "max"]), first, axis, False)
        if choice == "reduce" and shape:
            axes = pick(rng, [[axis], [-1], None])
            total = case.make("reduce", first, pick(rng, ["sum", "max", "min"]), axes, 1, 0)
            return case.op("subtract", first, case.make("cast", total, self.dtype))
        second = self.formula(shape, depth - 1)
        if choice == "where" and kind(self.dtype) == 1:
            return case.op("where", case.op("less", first, second), first, 3)
        if kind(self.dtype) == 2 and rng.random() < 0.4:
            return case.op("multiply", case.op("tanh", first), second)
        return case.op(pick(rng, ["add", "subtract"]), first, second)

    def condition(self):
        """Of floats, it is on a constant, so that no rounding can change the path."""
        if kind(self.dtype) == 2:
            return self.case.put(np.array(self.rng.random() < 0.5))
        return self.case.make("evaluate", self.case.op("greater", self.operand(()), 0))

    def body(self, depth):
        with self.case.body() as function:
            inner = type(self)(self.case, self.rng, self.dtype, self.arrays)
            for _ in range(self.rng.integers(1, 3)):
                inner.statement(depth - 1)
        return script(function.lines)

    def statement(self, depth=2):
        case, rng = self.case, self.rng
        kinds = ["assign"] * 4 + ["new"] * 2 + ["scatter"]
        flows = ["repeat", "cond", "while"]
        choice = pick(rng, kinds + (flows if depth else []))
        handle, values = self.view()
        if choice == "new" or not values.flags.writeable:
            made = case.make("evaluate", self.formula(values.shape))
            self.arrays.append(Pair(made, np.empty(values.shape, self.dtype)))
        elif choice == "scatter" and values.ndim:
            axis = int(rng.integers(values.ndim))
            indices = rng.integers(values.shape[axis], size=3)
            terms = self.formula(values.take(indices, axis).shape, 1)
            case.tool("scatter", rng.integers(2), handle, case.put(indices), terms, axis)
        elif choice == "repeat":
            case.ask("repeat", rng.integers(4), self.body(depth))
        elif choice == "cond":
            case.ask("cond", self.condition(), self.body(depth), self.body(depth))
        elif choice == "while":
            case.ask("while", case.put(np.array(rng.integers(3))), self.body(depth))
        else:
            case.ask("assign", handle, self.formula(values.shape))


class HostReader(Author):
    """Also reads the host's numbers: the first three as values, and the fourth for a plain `if`."""

    VALUES, FLAG, HELD_SHAPE = 3, 3, (4, 6)

    def number(self):
        return HostNumber(self.rng.integers(self.VALUES))

    def formula(self, shape, depth=2):
        made = super().formula(shape, depth)
        if self.rng.random() < 0.6:
            return made
        return self.case.op(pick(self.rng, ["add", "subtract", "multiply"]), made, self.number())

    def statement(self, depth=2):
        case, rng = self.case, self.rng
        choice = pick(rng, ["other"] * 4 + ["held", "kernel"] + (["if"] if depth else []))
        if choice == "held":
            held = case.make("held", rng.integers(4))
            self.arrays.append(Pair(held, np.empty(self.HELD_SHAPE, self.dtype)))
        elif choice == "kernel":
            made = case.make("evaluate", self.operand((5,)))
            case.ask("host", "scale", self.number(), made)
            self.arrays.append(Pair(made, np.empty(5, self.dtype)))
        elif choice == "if":
            case.ask("host", "if", self.FLAG, self.body(depth))
        super().statement(depth)


def arguments_for(case, seed, dtype, may_alias=True):
    """Views of new arrays, the same for one seed; and those arrays."""
    rng = np.random.default_rng(seed)
    shape = pick(rng, [(5,), (4, 6), (4, 6), (3, 4, 5), (33, 40), (6, 1)])
    views, wholes = [], []
    for _ in range(rng.integers(1, 4)):
        if may_alias and wholes and rng.random() < 0.4:
            whole = pick(rng, wholes)
            keys = tuple(
                pick(rng, [slice(None), slice(1, None), slice(None, None, -2)]) for _ in shape
            )
            part = sliced(case, whole, keys)
            views.append(part if part.values.size and rng.random() < 0.7 else pick(rng, views))
        elif rng.random() < 0.6:
            values = random_values(rng, dtype, shape)
            views.append(Pair(case.put(values), values))
            wholes.append(views[-1])
        else:
            view, whole = strided_view(case, rng, dtype, shape)
            views.append(view)
            wholes.append(whole)
    return views, wholes
