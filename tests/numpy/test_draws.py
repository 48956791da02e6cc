"""Random draws: their bits against a plain Philox, and their distributions against SciPy's."""

import mpmath
import numpy as np
from programs import Programs
from scipy import special, stats
from session import BFLOAT16, SEED, WeftError, operand

FLOAT, DOUBLE, INT64 = map(np.dtype, ("float32", "float64", "int64"))
COUNT = 30000
SHAPES = [1e-5, 1e-3, 0.1, 0.7, 1, 1.3, 4, 30, 1e3, 1e6, 1e10]
RATES = [1e-3, 0.6, 4, 9.99, 10, 14.1, 17, 80, 1e4, 1e9, 1e15, 9e18]


def philox(counter, stream, seed):
    """One block, as four words."""
    mask = 0xFFFFFFFF
    a, b, c, d = counter & mask, counter >> 32 & mask, stream & mask, stream >> 32
    for step in range(10):
        low, high = (seed + step * 0x9E3779B9) & mask, ((seed >> 32) + step * 0xBB67AE85) & mask
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ low, second & mask, first >> 32 ^ d ^ high, first & mask
    return a, b, c, d


def wide_philox(counter, stream, seed):
    a, b, c, d = philox(counter, stream, seed)
    return a | b << 32, c | d << 32


def sequence_of(item, seed):
    """The blocks of one element of a new Generator's first `gamma` or `poisson`."""
    key, first = wide_philox(0, 0, seed)
    return (wide_philox(first + i, item, key) for i in range(1000))


def unit(word):
    return (word >> 11) * 2.0**-53


def exponential(word, bits):
    with mpmath.workprec(80):
        return float(-mpmath.log1p(-mpmath.ldexp(2 * word + 1, -bits - 1)))


def plain_gamma(a, blocks):
    """Marsaglia and Tsang's method, as they give it."""
    d = a + (a < 1) - 1 / 3
    for radius, angle in blocks:
        test, power = (exponential(word, 64) for word in next(blocks))
        z = np.sqrt(-2 * np.log(1 - unit(radius))) * np.cos(2 * np.pi * unit(angle))
        v = (1 + z / np.sqrt(9 * d)) ** 3
        if v > 0 and -test < z * z / 2 + d * (1 - v + np.log(v)):
            return d * v * np.exp(-power / a * (a < 1))
    raise AssertionError


def plain_poisson(rate, blocks):
    """Without a squeeze, which must not change any outcome."""
    if rate < 10:
        return stats.poisson.ppf(unit(next(blocks)[0]), rate)
    b = 0.931 + 2.53 * np.sqrt(rate)
    a, hat = 0.02483 * b - 0.059, 1.01 * (1.1239 + 1.1328 / (b - 3.4))
    for first, second in blocks:
        u = unit(first) - 0.5
        margin = 0.5 - abs(u)
        k = np.floor((2 * a / margin + b) * u + rate + 0.43)
        log_mass = special.xlogy(k, rate) - rate - special.gammaln(k + 1)
        ratio = np.exp(log_mass) * (a / margin**2 + b) / hat if k >= 0 else 0
        assert ratio <= 1
        if 1 - unit(second) < ratio:
            return k
    raise AssertionError


class Draws(Programs):
    def draw(self, name, dtype, a, b=1.0, shape=None, seed=SEED):
        a, b = (operand(self.put(x) if isinstance(x, np.ndarray) else x) for x in (a, b))
        return self.tool("drawn", name.encode(), seed, dtype, a, b, shape)

    def values(self, *arguments, **options):
        return self.get(self.draw(*arguments, **options))

    def assert_fit(self, rng, below, through, note):
        """Each draw stands for a range of quantiles. A random point of that range is uniform."""
        quantiles = below + rng.random(below.shape) * (through - below)
        edges = np.array([0, 1e-3, 1e-2, *np.linspace(0.05, 0.95, 19), 0.99, 0.999, 1])
        seen = np.histogram(quantiles, edges)[0]
        scores = special.ndtri(quantiles)
        chances = [
            stats.chisquare(seen, np.diff(edges) * quantiles.size).pvalue,
            2 * special.ndtr(-abs(scores.sum()) / np.sqrt(scores.size)),
            2 * special.ndtr(-abs((scores**2 - 1).sum()) / np.sqrt(2 * scores.size)),
            2 * special.ndtr(-abs(scores[1:] @ scores[:-1]) / np.sqrt(scores.size)),
        ]
        self.assertGreater(min(chances), 1e-6, (note, chances))

    def assert_rounded_fit(self, rng, values, distribution, note):
        """A draw stands for all the numbers that round to it."""
        below, through = (
            distribution((values.astype(DOUBLE) + np.nextafter(values, end)) / 2)
            for end in np.array([-np.inf, np.inf], values.dtype)
        )
        through[values == 0] = distribution(float(np.finfo(values.dtype).smallest_subnormal))
        self.assert_fit(rng, below, through, note)

    def test_exponential_follows_from_the_bits(self):
        next(self.rounds(1))
        for dtype, block in [(FLOAT, philox), (DOUBLE, wide_philox)]:
            words = [word for i in range(500) for word in block(i, 0, SEED)][:-1]
            expected = [3 * exponential(word, 8 * dtype.itemsize) for word in words]
            drawn = self.draw("exponential", dtype, 3.0, shape=[len(words)])
            self.assert_near(drawn, expected, dtype, ulps=3)

    def test_gamma_follows_from_the_bits(self):
        rng = next(self.rounds(1))
        shapes = 10 ** rng.uniform(-2, 4, 1500)
        expected = [2 * plain_gamma(a, sequence_of(i, SEED)) for i, a in enumerate(shapes)]
        np.testing.assert_allclose(
            self.values("gamma", DOUBLE, shapes, 2.0), expected, 1e-11, 1e-300
        )

    def test_poisson_follows_from_the_bits(self):
        rng = next(self.rounds(1))
        rates = np.concatenate([10 ** rng.uniform(-1, 6, 1000), rng.uniform(10, 40, 5000)])
        expected = [plain_poisson(rate, sequence_of(i, SEED)) for i, rate in enumerate(rates)]
        self.assert_same(self.draw("poisson", INT64, rates), np.array(expected, INT64))

    def test_gamma_fits(self):
        for index, rng in self.numbered_rounds(2):
            shapes = np.array(SHAPES, [FLOAT, DOUBLE][index % 2])
            rows = self.values(
                "gamma", shapes.dtype, shapes[:, None], 1.0, [len(shapes), COUNT], SEED + index
            )
            for a, row in zip(shapes.tolist(), rows, strict=True):
                self.assert_rounded_fit(rng, row, stats.gamma(a).cdf, a)

    def test_poisson_fits(self):
        rng = next(self.rounds(1))
        rates = np.array([0, *RATES], FLOAT)
        zeros, *rows = self.values("poisson", INT64, rates[:, None], shape=[len(rates), COUNT])
        self.assertFalse(zeros.any())
        for rate, row in zip(rates[1:].tolist(), rows, strict=True):
            if rate < 1e12:
                below, through = (stats.poisson.cdf(k, rate) for k in (row - 1, row))
            else:
                below = through = special.ndtr((row - int(rate)) / np.sqrt(rate))
                self.assert_fit(rng, row % 16 / 16, (row % 16 + 1) / 16, "the last bits")
            self.assert_fit(rng, below, through, rate)

    def test_complex_normal_fits(self):
        for index, rng in self.numbered_rounds(2):
            dtype = np.dtype(["complex64", "complex128"][index % 2])
            z = (self.values("normal", dtype, 1 + 2j, 3.0, [COUNT], SEED + index) - (1 + 2j)) / 3
            self.assert_rounded_fit(rng, z.real, stats.norm(0, 0.5**0.5).cdf, "real")
            self.assert_rounded_fit(rng, abs(z) ** 2, stats.expon.cdf, "modulus")
            self.assert_rounded_fit(rng, np.angle(z), stats.uniform(-np.pi, 2 * np.pi).cdf, "angle")

    def test_an_array_gives_each_element_the_draw_of_its_number(self):
        cases = [
            ("uniform", FLOAT, [-1.5, 2.0], [0.25, 2.0]),
            ("uniform", BFLOAT16, [-1.5, 2.0], [0.25, 2.5]),
            ("normal", np.dtype("float16"), [1.5, -2.0], [0.5, 0.0]),
            ("normal", np.dtype("complex64"), [1j, 2 + 0j], [0.5, 3.0]),
            ("exponential", DOUBLE, [0.0, 2.5], [1.0, 1.0]),
            ("gamma", FLOAT, [0.0, 2.5], [3.0, 1.0]),
            ("poisson", FLOAT, [0.5, 25.0], [1.0, 1.0]),
            ("integers", np.dtype("int8"), [-128, 5], [128, 7]),
            ("bernoulli", np.dtype(bool), [0.25, 1.0], [1.0, 1.0]),
        ]
        for index, _ in self.numbered_rounds(len(cases)):
            name, dtype, a, b = cases[index % len(cases)]
            drawn = self.draw(name, dtype, np.array(a), np.array([b]), [101, 2])
            columns = [self.values(name, dtype, a[i], b[i], [101, 2])[:, i] for i in range(2)]
            self.assert_identical(drawn, np.stack(columns, 1))

    def test_invalid_parameters(self):
        cases = [
            ("uniform", FLOAT, [(2.0, 1.0), (np.nan, 1.0), (0.0, 1e39), (-3e38, 3e38)]),
            ("normal", DOUBLE, [(0.0, -1.0), (0.0, np.nan)]),
            ("exponential", DOUBLE, [(-1.0, 1.0), (np.inf, 1.0)]),
            ("gamma", FLOAT, [(-1.0, 1.0), (np.nan, 1.0), (1e39, 1.0), (1.0, -1.0)]),
            ("poisson", INT64, [(-1.0, 1.0), (np.nan, 1.0), (1e19, 1.0)]),
            ("integers", np.dtype("uint8"), [(3, 3), (-1, 3), (0, 257)]),
            ("bernoulli", np.dtype(bool), [(1.5, 1.0), (np.nan, 1.0)]),
        ]
        for index, _ in self.numbered_rounds(len(cases)):
            name, dtype, pairs = cases[index % len(cases)]
            for a, b in pairs:
                for given in [(a, b, [2]), (np.array([0, a]), np.array([1, b]))]:
                    with self.assertRaisesRegex(WeftError, f"^{name}: .* must"):
                        self.values(name, dtype, *given)

    def recorded(self, name, dtype, arguments, shape=None):
        handles = [self.put(x) for x in arguments]
        with self.recording(handles) as function:
            function.results = [self.draw(name, dtype, *handles, shape)]
        return function

    def test_traced_and_exported(self):
        a, b = np.array([0.3, 1, 12, 700]), np.array([[800.0], [900.0]])
        cases = [(name, DOUBLE) for name in ("uniform", "normal", "exponential", "gamma")]
        cases += [("exponential", FLOAT), ("gamma", FLOAT), ("poisson", INT64)]
        cases += [("normal", np.dtype("complex64"))]
        for index, _ in self.numbered_rounds(len(cases)):
            function = self.recorded(*cases[index % len(cases)], [a, b], [50, 2, 4])
            expected = self.get(function.results[0])
            self.assert_same(
                function.results[0], *self.replay(["jit"], function, function.parameters)
            )
            self.assert_alike(self.by_xla([], function, function.parameters), [expected], 1000)

    def test_gamma_keeps_its_quantile_as_its_shape_changes(self):
        """The derivatives are compared with differences of SciPy's quantile function."""
        next(self.rounds(1))
        a, ones = np.repeat([1e-3, 0.02, 0.3, 1, 2.5, 40, 1e4], 30), np.ones(210)
        function = self.recorded("gamma", DOUBLE, [a, ones])
        x = self.get(function.results[0])
        quantile, step = special.gammainc(a, x), 1e-4 * a
        is_normal = x > 1e-300
        less, same, more = (np.log(special.gammaincinv(a + k * step, quantile)) for k in (-1, 0, 1))
        first, second = (more - less) / (2 * step), (more - 2 * same + less) / step**2
        arguments = [*function.parameters, self.put(ones)]

        by_a, by_scale = self.replay(["vjp"], function, arguments)
        np.testing.assert_allclose(by_a[is_normal], (x * first)[is_normal], 1e-6)
        np.testing.assert_allclose(by_a[~is_normal], 0, 0, 1e-290)
        np.testing.assert_array_equal(by_scale, x)
        self.assert_alike(self.by_xla(["vjp"], function, arguments), [by_a, by_scale], 1e6)

        with self.recording(function.parameters[:1]) as summed:
            summed.results = [
                self.make("reduce", self.draw("gamma", DOUBLE, arguments[0]), "sum", None, 0, 0)
            ]
        (curvature,) = self.replay(["grad", "jvp"], summed, [arguments[0], arguments[2]])
        error = np.abs(curvature - x * (second + first**2))
        self.assertTrue(np.all((error < 1e-4 * x * (abs(second) + first**2))[is_normal]), error)
        self.assertTrue(np.isfinite(curvature).all())
