"""Random programs give the same bits whether the CPU interprets their kernels or compiles them."""

import numpy as np
from programs import Programs
from random_programs import Author, arguments_for
from random_views import Pair, pick
from session import TYPES, kind


class RoundingAuthor(Author):
    """Adds what rounds: multiply-adds, quotients, math functions, and trips through other types."""

    def formula(self, shape, depth=2):
        case, rng = self.case, self.rng
        made = super().formula(shape, depth)
        choice = pick(rng, ["none", "none", "multiply_add", "binary", "unary", "cast"])
        if choice == "multiply_add":
            made = case.op("add", case.op("multiply", made, self.operand(shape)), made)
        elif choice == "cast":
            made = case.make("cast", made, pick(rng, [t for t in TYPES if kind(t) < 3]))
        elif choice == "binary" and kind(self.dtype) == 2:
            name = pick(rng, ["divide", "atan2", "hypot", "maximum", "copysign"])
            made = case.op(name, made, self.operand(shape))
        elif choice == "unary" and kind(self.dtype) == 2:  # sqrt and log make NaNs
            made = case.op(pick(rng, ["exp", "cos", "erf", "rint", "sqrt", "log"]), made)
        return case.make("cast", made, self.dtype)


class Interpreted(Programs):
    def test_bits_do_not_depend_on_the_path(self):
        names = ["float16", "bfloat16", "float32", "float32", "float64", "float64", "int32"]
        launches = interpreted = 0
        for rng in self.rounds(4):
            dtype, seed = np.dtype(pick(rng, names)), rng.integers(1 << 30)
            self.ask("setenv", "WEFT_INTERPRET", 2)
            views, _ = arguments_for(self, seed, dtype)
            own = [Pair(self.make("slice", view.handle), view.values) for view in views]
            with self.recording([pair.handle for pair in own]) as function:
                author = RoundingAuthor(self, rng, dtype, own)
                for _ in range(rng.integers(2, 5)):
                    author.statement()
                function.results = [author.view().handle, *function.parameters]

            def bits(how, function=function, seed=seed, dtype=dtype):
                views, wholes = arguments_for(self, seed, dtype)
                results = self.replay(how, function, [view.handle for view in views])
                return [a.tobytes() for a in results + [self.get(w.handle) for w in wholes]]

            launches -= int(self.ask("launches"))
            interpreted -= int(self.ask("interpreted"))
            found = [bits([]), bits(["jit"])]
            launches += int(self.ask("launches"))
            interpreted += int(self.ask("interpreted"))
            self.ask("setenv", "WEFT_INTERPRET", 0)
            self.assertTrue(found == [bits([]), bits(["jit"])], "\n".join(function.lines))
        self.assertGreater(interpreted, launches / 4)
