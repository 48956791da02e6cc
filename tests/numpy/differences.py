"""Derivatives as differences of mpmath's values, with so many bits that they are exact to a double.

Nothing here knows a formula for a derivative, so it cannot share a mistake with Weft's.
"""

import collections
import functools
import itertools
import math

from mpmath import mp, mpf

STEP = mpf(2) ** -100
FIRST_BITS = 384
NEGLIGIBLE = mpf(2) ** -1100  # below every double


def real_value(function, point):
    """NaN outside the function's real domain, and at a pole."""
    try:
        value = function(*point)
    except (ValueError, ZeroDivisionError):
        return mp.nan
    return mp.nan if isinstance(value, mp.mpc) or mp.isinf(value) else mpf(value)


@functools.cache
def stencil(axes, arity):
    """The weight of each point, which is given in steps along each axis."""
    weights = collections.Counter()
    for signs in itertools.product((1, -1), repeat=len(axes)):
        moves = [0] * arity
        for axis, sign in zip(axes, signs, strict=True):
            moves[axis] += sign * (2 // axes.count(axis))
        weights[tuple(moves)] += math.prod(signs)
    return weights


def central_differences(function, point, steps, wanted):
    """For each tuple of axes in `wanted`, the derivative along those. One that drowns in rounding
    is taken again, with so many bits that what then drowns is negligible."""

    @functools.cache
    def at(moves, bits):
        pairs = zip(point, moves, steps, strict=True)
        return real_value(
            function, [mp.fadd(x, k * h, exact=True) if k else x for x, k, h in pairs]
        )

    def difference(axes, bits):
        with mp.workprec(bits):
            terms = [w * at(moves, bits) for moves, w in stencil(axes, len(point)).items()]
            width = math.prod(4 // axes.count(axis) * steps[axis] for axis in axes)
            return mp.fsum(terms) / width, mp.ldexp(max(map(abs, terms)), 70 - bits) / width

    found = {}
    for axes in wanted:
        value, noise = difference(axes, FIRST_BITS)
        if NEGLIGIBLE < noise > abs(value):
            more = min(mp.mag(noise / NEGLIGIBLE), 5000)
            value, noise = difference(axes, FIRST_BITS + 512 * math.ceil(more / 512))
        found[axes] = mpf(0) if abs(value) < noise else value
    return found


def orders(arity):
    """The axes of each slope, and of each curvature."""
    return [
        axes
        for order in (1, 2)
        for axes in itertools.combinations_with_replacement(range(arity), order)
    ]


def at_finite_point(function, point):
    steps = [STEP * min(abs(x) or 1, 1) for x in point]
    wanted = orders(len(point))
    if mp.isnan(real_value(function, point)):
        return dict.fromkeys(wanted, mp.nan)
    found = central_differences(function, point, steps, wanted)
    # At a kink or a jump, the answer depends on the step.
    if all(point) and not any(
        abs(found[i, i]) * steps[i] > 1e-20 * abs(found[i,]) for i in range(len(point))
    ):
        return found
    again = central_differences(function, point, [h / 3 for h in steps], wanted)
    for axes, value in again.items():
        if max(abs(value), abs(found[axes])) < 1e-40 and abs(value) < abs(found[axes]) / 2:
            found[axes] = mpf(0)  # only the step's own error, which shrinks with it
        elif abs(value - found[axes]) > 1e-20 * abs(value):
            return dict.fromkeys(wanted, mp.nan)
    return found


def limit(near, far):
    if abs(far) < abs(near) * 0.9:
        return mpf(0)
    if abs(far) > abs(near) * 1.1:
        return mp.inf * mp.sign(far)
    return far if abs(far - near) <= 1e-17 * abs(far) else mp.nan


@functools.cache
def derivatives_at(function, point):
    """By their axes. At an infinity they are limits; where there is none, they are NaN."""
    if all(map(math.isfinite, point)):
        return at_finite_point(function, [mpf(x) for x in point])
    near, far = (
        at_finite_point(function, [mp.sign(x) * reach if math.isinf(x) else mpf(x) for x in point])
        for reach in (mpf(2) ** 70, mpf(2) ** 140)
    )
    return {axes: limit(near[axes], far[axes]) for axes in near}


def gradient_and_curvature(function, point, direction, unit):
    """Of a function of a vector that changes over distances of `unit`. The second is the product
    of the Hessian with the direction."""
    count, step = len(point), mpf(2) ** -64 * unit

    def moved(*changes):
        along = changes[-1]
        return function(
            [
                mp.fadd(x, change + along * v, exact=True)
                for x, change, v in zip(point, changes[:-1], direction, strict=True)
            ]
        )

    wanted = [(i, *more) for more in ((), (count,)) for i in range(count)]
    found = central_differences(moved, [0] * (count + 1), [step] * (count + 1), wanted)
    return [found[axes] for axes in wanted[:count]], [found[axes] for axes in wanted[count:]]
