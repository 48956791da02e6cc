"""Weft's functions in mpmath's numbers."""

import operator

from mpmath import mp, mpf

PARAMETER = 0.25  # of leaky_relu and elu


def power(a, b):
    if a == 0:
        return mpf(0) if b > 0 else mp.nan
    size = mp.exp(b * mp.log(abs(a)))
    return size if a > 0 else mp.nan if b != mp.floor(b) else -size if int(b) % 2 else size


def truncated(x):
    return mp.floor(x) if x > 0 else mp.ceil(x)


def quotient(a, b):
    """Of larger ones, the whole part jumps within any step of a difference."""
    return a / b if abs(a) < 1e20 * abs(b) else mp.nan


def exp(x):
    """Far below every type's range, mpmath would spend its time on digits that do not count."""
    return mp.exp(x) if x > -1e4 else mpf(0)


def erfc(x):
    return mp.erfc(x) if abs(x) < 40 else 1 - mp.sign(x)


def log_of_sum(a, b, base_log):
    return max(a, b) + mp.log1p(exp(-abs(a - b) * base_log)) / base_log


# Any other is mpmath's function of the same name.
MEANINGS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "true_divide": operator.truediv,
    "floor_divide": lambda a, b: mp.floor(quotient(a, b)),
    "fmod": lambda a, b: a - b * truncated(quotient(a, b)),
    "mod": lambda a, b: a - b * mp.floor(quotient(a, b)),
    "pow": power,
    "fma": lambda a, b, c: a * b + c,
    "negative": operator.neg,
    "positive": operator.pos,
    "abs": abs,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "minimum": min,
    "maximum": max,
    "fmin": min,
    "fmax": max,
    "trunc": truncated,
    "round": mp.nint,
    "rint": mp.nint,
    "copysign": lambda a, b: abs(a) * mp.sign(b),
    "nextafter": lambda a, b: a,
    "heaviside": lambda a, b: b if a == 0 else int(a > 0),
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "exp": exp,
    "exp2": lambda x: exp(x * mp.ln2),
    "log2": lambda x: mp.log(x, 2),
    "logaddexp": lambda a, b: log_of_sum(a, b, 1),
    "logaddexp2": lambda a, b: log_of_sum(a, b, mp.ln2),
    "sinc": mp.sincpi,
    "deg2rad": mp.radians,
    "rad2deg": mp.degrees,
    "erf": lambda x: mp.erf(x) if abs(x) < 1 else 1 - erfc(x),
    "erfc": erfc,
    "lgamma": lambda x: mp.loggamma(x).real,
    "real": operator.pos,
    "imag": lambda x: 0,
    "angle": mp.arg,
    "relu": lambda x: max(x, 0),
    "leaky_relu": lambda x: x if x > 0 else PARAMETER * x,
    "elu": lambda x: x if x > 0 else PARAMETER * mp.expm1(max(x, -1e4)),
    "gelu": lambda x: x * erfc(-x / mp.sqrt(2)) / 2,
    "silu": lambda x: x * MEANINGS["sigmoid"](x),
    "sigmoid": lambda x: exp(min(x, 0)) / (1 + exp(-abs(x))),
    "softplus": lambda x: log_of_sum(x, 0, 1),
}


def meaning(name):
    return MEANINGS.get(name) or getattr(mp, name)


def centred(x):
    mean = mp.fsum(x) / len(x)
    return [each - mean for each in x]


def variance(x):
    return mp.fsum(centred(x), squared=True) / len(x)


def layer_norm(x, epsilon):
    deviation = mp.sqrt(variance(x) + epsilon)
    return [each / deviation for each in centred(x)]


def log_softmax(x):
    shifted = [each - max(x) for each in x]
    log_total = mp.log1p(mp.fsum(map(exp, sorted(shifted)[:-1])))
    return [each - log_total for each in shifted]


def norm(x, order):
    return [mp.fsum(abs(each) ** order for each in x) ** (1 / mpf(order))]
