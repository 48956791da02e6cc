"""The special functions and their derivatives, in as many digits as each point needs."""

import decimal
import functools
import itertools
import math

from differences import stencil
from mpmath import mp, mpf

BESSEL = {"j": mp.besselj, "y": mp.bessely, "i": mp.besseli, "k": mp.besselk}


@functools.cache
def bessel_orders(family, x):
    """The orders 0 to 4. Y and K are slow, and their recurrence is stable."""
    values = [BESSEL[family](n, x) for n in range(5 if family in "ji" else 2)]
    for n in range(len(values) - 1, 4):
        values.append(2 * n / mpf(x) * values[n] + (1 if family == "k" else -1) * values[n - 1])
    return values


def bessel_derivatives(name, x):
    """Each derivative is a sum of the neighbouring orders."""
    family, order = name[0], int(name[1])
    orders = bessel_orders(family, x)
    sign = -1 if family in "jy" else 1

    def derivative(n, count):
        if count == 0:
            return orders[abs(n)] * (sign ** abs(n) if n < 0 else 1)
        both = derivative(n - 1, count - 1) + sign * derivative(n + 1, count - 1)
        return both / (-2 if family == "k" else 2)

    plain = [derivative(order, count) for count in range(4)]
    if not name.endswith("e"):
        return plain
    rate = 1 if family == "k" else -mp.sign(x)
    return [
        mp.exp(rate * x) * sum(math.comb(n, i) * rate ** (n - i) * plain[i] for i in range(n + 1))
        for n in range(4)
    ]


def modified_bessel_far_out(name, x):
    """The sums of neighbouring orders would cancel here, and Hankel's series needs four terms."""
    order, size, sign = int(name[1]), mpf(abs(x)), 1 if x > 0 else -1
    if not name.endswith("e"):
        return [0.0 if name[0] == "k" else sign ** (order + n) * math.inf for n in range(4)]
    terms = [mp.sqrt(mp.pi / 2 / size) / (mp.pi if name[0] == "i" else 1)]
    for k in range(1, 4):
        rate = (4 * order - (2 * k - 1) ** 2) / (8 * k * size)
        terms.append(terms[-1] * (-rate if name[0] == "i" else rate))
    return [
        sign ** (order + n)
        * float(sum(t * mp.ff(-k - 0.5, n) for k, t in enumerate(terms)) / size**n)
        for n in range(4)
    ]


def erfinv_derivatives(name, x):
    signed = mpf(x) if name == "erfinv" else 1 - mpf(x)
    tail = 1 - abs(signed) if name == "erfinv" else min(mpf(x), 2 - mpf(x))
    if tail > 0.25:
        y = mp.erfinv(signed)
    else:
        y = mp.sign(signed) * mp.findroot(
            lambda y: mp.log(mp.erfc(y) / tail), (-mp.log(tail)) ** 0.5
        )
    slope = (1 if name == "erfinv" else -1) * mp.sqrt(mp.pi) / 2 * mp.exp(y * y)
    return [y, slope, 2 * y * slope**2, (2 + 8 * y * y) * slope**3]


def digamma_derivatives(x):
    if x > 0:
        return [mp.psi(n, x) for n in range(4)]
    c, pi = mp.cospi(x) / mp.sinpi(x), mp.pi
    poles = [-c, 1 + c * c, -2 * c * (1 + c * c), (2 + 6 * c * c) * (1 + c * c)]
    return [(-1) ** n * mp.psi(n, 1 - mpf(x)) + pi ** (n + 1) * poles[n] for n in range(4)]


@functools.cache
def derivatives_of_one(name, x):
    """The value and three derivatives, as doubles."""
    with mp.workprec(140):
        if abs(x) > 1e5 and name[0] in "ik":
            return modified_bessel_far_out(name, x)
        if name.startswith("erf"):
            found = erfinv_derivatives(name, x)
        else:
            found = digamma_derivatives(x) if name == "digamma" else bessel_derivatives(name, x)
        return [float(each) for each in found]


def lower_tail(a, b, x, digits):
    """By the classical continued fraction, in `decimal`, which is far quicker than mpmath."""
    power = a * mp.log(x) + b * mp.log1p(-x) + mp.loggamma(a + b) - mp.loggamma(a) - mp.loggamma(b)
    with decimal.localcontext(prec=mp.dps):
        p, q, t = (decimal.Decimal(str(each)) for each in (a, b, x))
        tolerance = (
            min(p, 1) * decimal.Decimal(10) ** -digits
        )  # the complement may be as small as `a`
        c, d = 1, 1 / (1 - (p + q) * t / (p + 1))
        total = d
        for m in itertools.count(1):
            before, s = total, p + 2 * m
            for top in (m * (q - m) * t / (s - 1) / s, -(p + m) * (p + q + m) * t / s / (s + 1)):
                c, d = 1 + top / c, 1 / (1 + top * d)
                total *= c * d
            if abs(total - before) < tolerance * total:
                return mp.exp(power) / a * mpf(str(total))


def tails(point, digits):
    """Below and above the point. The gamma distribution is a beta distribution with a huge `b`."""
    if len(point) == 2:
        b = max(1, *point) ** 2 * mpf(10) ** digits
        point = point[0], b, point[1] / b
    a, b, x = point
    if x < (a + 1) / (a + b + 2):
        below = lower_tail(a, b, x, digits)
        return below, 1 - below
    above = lower_tail(b, a, 1 - x, digits)
    return 1 - above, above


def incomplete(point, wanted=()):
    """Both tails, and the derivatives of the lower one along each tuple of axes in `wanted`."""
    shapes, order = point[:-1], max(map(len, wanted), default=0)
    tiny = math.ceil(max(-math.log10(min(shapes)), 0))
    digits = 22 + 14 * order + (tiny if order > 1 else 0)
    size = math.ceil(math.log10(max(1, *point)))
    with mp.workdps((digits + tiny + size + 5) * (3 if len(point) == 2 else 1)):
        reach = [*shapes, min(point[2], 1 - point[2]) if len(point) == 3 else point[1]]
        steps = [mpf(each) * 1e-12 / mp.sqrt(1 + min(shapes)) for each in reach]

        @functools.cache
        def at(moves):
            return tails([x + k * h for x, k, h in zip(point, moves, steps, strict=True)], digits)

        below, above = at((0,) * len(point))
        found = {"below": float(below), "above": float(above)}
        for axes in wanted:
            total = sum(
                weight * (at(moves)[0] if below < above else -at(moves)[1])
                for moves, weight in stencil(axes, len(point)).items()
            )
            found[axes] = float(total / math.prod(4 // axes.count(i) * steps[i] for i in axes))
        return found


def third_derivative(point, axes):
    with mp.workdps(70):
        counts = [axes.count(axis) for axis in range(len(point))]
        return float(mp.diff(lambda *x: tails(x, 60)[0], point, counts, h=mpf(10) ** -12))
