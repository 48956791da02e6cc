"""Random programs give the same results untraced, under jit, and exported and run by XLA."""

import numpy as np
from programs import Programs
from random_programs import Author, HostReader, arguments_for
from random_views import Pair, pick
from session import random_values


class RandomPrograms(Programs):
    def written_by(self, author_type, rng, seed, dtype):
        views, _ = arguments_for(self, seed, dtype)
        # The parameters are handles of their own, even where two are one view.
        own = [Pair(self.make("slice", view.handle), view.values) for view in views]
        with self.recording([pair.handle for pair in own]) as function:
            author = author_type(self, rng, dtype, own)
            for _ in range(rng.integers(2, 7)):
                author.statement()
            function.results = [author.view().handle, *function.parameters]
        return function

    def held_arrays(self, rng, dtype):
        held = [self.put(random_values(rng, dtype, HostReader.HELD_SHAPE)) for _ in range(3)]
        self.ask("host", "hold", held)
        return held

    def calls_as_the_host_changes(self, how, function, seed, dtype):
        """Gives all arrays after each call. Numbers change every time, and in the last calls the
        container and the flag do too."""
        rng = np.random.default_rng(seed)
        held = self.held_arrays(rng, dtype)
        self.ask("host", "set", HostReader.FLAG, 1)
        outcomes, traces = [], []
        for call in range(7):
            # These pass through 0 and 1, which a compiler folds, and now and then coincide.
            for index in range(HostReader.VALUES):
                self.ask("host", "set", index, (call * (index + 1) + seed) % 5 - 2)
            if call >= 4:
                self.ask("host", "hold", list(rng.permutation(held)[: rng.integers(1, 4)]))
                self.ask("host", "set", HostReader.FLAG, rng.integers(2))
            views, wholes = arguments_for(self, seed, dtype)
            results = self.replay(how, function, [view.handle for view in views])
            outcomes += results + [self.get(each) for each in [w.handle for w in wholes] + held]
            traces.append(self.ask("traces"))
        return outcomes, traces

    def test_numbers_containers_and_globals_that_change_between_calls(self):
        for rng in self.rounds(16):
            dtype, seed = np.dtype(pick(rng, ["int32", "int32", "float64"])), rng.integers(1 << 30)
            self.held_arrays(rng, dtype)
            function = self.written_by(HostReader, rng, seed, dtype)
            note = "\n".join(function.lines)
            expected, _ = self.calls_as_the_host_changes([], function, seed, dtype)
            actual, traces = self.calls_as_the_host_changes(["jit"], function, seed, dtype)
            self.assert_alike(actual, expected, 1e5, note)
            self.assertEqual(traces[3], traces[1], note)

    def test_views_mutation_aliases_and_control(self):
        for rng in self.rounds(40):
            dtype, seed = np.dtype(pick(rng, ["int32", "int32", "float64"])), rng.integers(1 << 30)
            function = self.written_by(Author, rng, seed, dtype)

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
