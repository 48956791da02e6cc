"""Random programs give the same results untraced, under jit, and exported and run by XLA."""

import numpy as np
from programs import Programs
from random_programs import Author, arguments_for
from random_views import Pair, pick


class RandomPrograms(Programs):
    def test_views_mutation_aliases_and_control(self):
        for rng in self.rounds(40):
            dtype, seed = np.dtype(pick(rng, ["int32", "int32", "float64"])), rng.integers(1 << 30)
            views, _ = arguments_for(self, seed, dtype)
            # The parameters are handles of their own, even where two are one view.
            own = [Pair(self.make("slice", view.handle), view.values) for view in views]
            with self.recording([pair.handle for pair in own]) as function:
                author = Author(self, rng, dtype, own)
                for _ in range(rng.integers(2, 7)):
                    author.statement()
                function.results = [author.view().handle, *function.parameters]

            def outcome(how, function=function, seed=seed, dtype=dtype):
                views, wholes = arguments_for(self, seed, dtype)
                results = self.replay(how, function, [view.handle for view in views])
                return results + [self.get(whole.handle) for whole in wholes]

            expected, note = outcome([]), "\n".join(function.lines)
            for _ in range(3):  # the later calls are replays, at other addresses
                self.assert_alike(outcome(["jit"]), expected, 1e5, note)
            handles = [view.handle for view in arguments_for(self, seed, dtype)[0]]
            count = len(function.results)
            self.assert_alike(
                self.by_xla([], function, handles)[:count], expected[:count], 1e5, note
            )
