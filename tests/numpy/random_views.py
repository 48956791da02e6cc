"""Random views, made alike in Weft and in NumPy."""

from typing import NamedTuple

import numpy as np
from session import Handle, WeftError, kind, random_values, subscript


class Pair(NamedTuple):
    handle: Handle
    values: np.ndarray


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_shape(rng, most=3000, least_rank=0):
    """Mostly small, with extents around the sizes of packs, tiles and groups."""
    extents = [
        1,
        1,
        2,
        2,
        3,
        4,
        4,
        5,
        7,
        8,
        16,
        17,
        31,
        32,
        33,
        64,
        65,
        100,
        255,
        256,
        257,
        1000,
        1025,
        4100,
    ]
    while True:
        shape = tuple(
            pick(rng, extents) if rng.random() > 0.01 else 0
            for _ in range(rng.integers(least_rank, 5))
        )
        if np.prod(np.maximum(shape, 1)) <= most:
            return shape


def sliced(case, pair, keys):
    handle = case.make("slice", pair.handle, *map(subscript, keys))
    return Pair(handle, pair.values[keys if ... in keys else (*keys, ...)])


def permuted(case, pair, order):
    return Pair(case.make("permute", pair.handle, list(order)), pair.values.transpose(order))


def strided_view(case, rng, dtype, shape, place="device", fill=random_values):
    """A view with gaps, reversals and any order of axes; and the new array that it is of."""
    order = rng.permutation(len(shape)) if rng.random() < 0.5 else np.arange(len(shape))
    keys, whole = [], []
    for axis in order:
        step = pick(rng, [1, 1, 1, 1, -1, 2, -2]) if shape[axis] else 1
        start, span = pick(rng, [0, 0, 0, 1, 4]), max((shape[axis] - 1) * abs(step) + 1, 0)
        whole.append(start + span + pick(rng, [0, 0, 0, 1, 3]))
        backward = slice(start + span - 1, start - 1 if start else None, step)
        keys.append(slice(start, start + span, step) if step > 0 else backward)
    values = fill(rng, dtype, tuple(whole))
    base = Pair(case.put(values, place), values)
    return permuted(case, sliced(case, base, tuple(keys)), np.argsort(order)), base


def random_keys(rng, shape):
    def key(extent):
        if extent and rng.random() < 0.25:
            return int(rng.integers(-extent, extent))
        bounds = [
            None if rng.random() < 0.6 else int(rng.integers(-extent - 2, extent + 3))
            for _ in range(2)
        ]
        return slice(*bounds, pick(rng, [1, 1, -1, 2, -3]))

    keys = [key(extent) for extent in shape]
    if rng.random() < 0.3:
        start = rng.integers(len(keys) + 1)
        keys[start : rng.integers(start, len(keys) + 1)] = [...]
    if rng.random() < 0.2:
        keys.insert(rng.integers(len(keys) + 1), None)
    return tuple(keys)


def regrouped(rng, size):
    shape = []
    while size > 1 and len(shape) < 3:
        shape.append(pick(rng, [d for d in range(1, min(size, 64) + 1) if size % d == 0]))
        size //= shape[-1]
    return tuple(int(extent) for extent in rng.permutation([*shape, size]))


def reshaped(case, pair, shape, lazy):
    """A view must exist exactly where NumPy has one."""
    values = pair.values.reshape(shape)
    if not lazy and values.size and not np.may_share_memory(values, pair.values):
        with case.assertRaisesRegex(WeftError, "makes a copy"):
            case.make("reshape", pair.handle, shape)
        return pair
    return Pair(case.make("reshape", pair.handle, shape), values)


def random_step(case, rng, pair, lazy=False):
    """One more rearrangement of those that give a view."""
    handle, values = pair
    rank = values.ndim
    choice = pick(
        rng,
        [
            "slice",
            "slice",
            "permute",
            "reshape",
            "flip",
            "squeeze",
            "expand_dims",
            "moveaxis",
            "diagonal",
        ],
    )
    if choice == "permute":
        return permuted(case, pair, rng.permutation(rank))
    if choice == "reshape":
        return reshaped(case, pair, regrouped(rng, values.size), lazy)
    if choice == "squeeze":
        return Pair(case.make(choice, handle, None), values.squeeze())
    if choice == "expand_dims":
        axis = int(rng.integers(-rank - 1, rank + 1))
        return Pair(case.make(choice, handle, [axis]), np.expand_dims(values, axis))
    if choice == "slice" or rank < 2:
        return sliced(case, pair, random_keys(rng, values.shape))
    a, b = (int(axis) - pick(rng, [0, rank]) for axis in rng.permutation(rank)[:2])
    if choice == "flip":
        return Pair(case.make(choice, handle, [a, b]), np.flip(values, (a, b)))
    if choice == "moveaxis":
        return Pair(case.make(choice, handle, [a, b]), np.moveaxis(values, a, b))
    offset = int(rng.integers(-2, 3))
    diagonal = values.diagonal(offset, a, b)
    diagonal.flags.writeable = values.flags.writeable
    return Pair(case.make(choice, handle, [offset, a, b]), diagonal)


def awkward_values(rng, dtype, shape):
    """With ties, extremes, both zeros, and NaN of both signs."""
    if kind(dtype) == 0:
        return random_values(rng, dtype, shape)
    if kind(dtype) == 1:
        limits = np.iinfo(dtype)
        values = np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
        special = np.array([limits.min, limits.max, 0, 1, 2, 100], dtype)
    else:
        values = random_values(rng, dtype, shape)
        special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1, 1e-40]).astype(dtype)
    chosen = rng.random(shape) < pick(rng, [0, 0.01, 0.3, 1])
    return np.where(chosen, special[rng.integers(len(special), size=shape)], values)


def any_operand(case, rng, dtype, shape, fill=random_values):
    """A dense array, a strided or broadcast view, or a formula, in any kind of memory."""
    form = pick(rng, ["dense", "dense", "strided", "strided", "broadcast", "formula"])
    place = pick(rng, ["device", "device", "pinned", "unified"])
    if form == "dense":
        values = fill(rng, dtype, shape)
        return Pair(case.put(values, place), values)
    if form == "broadcast":
        values = fill(rng, dtype, tuple(pick(rng, [1, extent, extent]) for extent in shape))
        handle = case.make("broadcast_to", case.put(values, place), shape)
        return Pair(handle, np.broadcast_to(values, shape))
    view = strided_view(case, rng, dtype, shape, place, fill)[0]
    if form == "strided" or not shape:
        return view
    return Pair(case.make("roll", view.handle, [3], [-1]), np.roll(view.values, 3, -1))


def random_axis(rng, rank, may_be_none=True):
    if may_be_none and (rank == 0 or rng.random() < 0.15):
        return None
    return int(rng.integers(-rank, rank))


def around(*edges):
    return sorted({edge + step for edge in edges for step in (-1, 0, 1)})
