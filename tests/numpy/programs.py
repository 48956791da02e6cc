"""Records the interpreter's commands as a function, which Weft and XLA can then run again."""

import contextlib
import dataclasses
import os

import jax
import jax.extend.backend
import numpy as np
from jax._src.lib import xla_client
from session import Case, Handle, kind, plain, spell

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")
# Each device's suites ask JAX the same questions.
jax.config.update("jax_compilation_cache_dir", os.environ["WEFT_BUILD"] + "/jax-cache")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def run_module(text, arguments):
    """jaxlib verifies the text as it compiles it."""
    client = jax.extend.backend.get_backend("cpu")
    devices = xla_client.DeviceList(tuple(client.local_devices()[:1]))
    program = client.compile_and_load(text, devices, xla_client.CompileOptions())
    return [np.asarray(each) for each in program.execute([jax.device_put(a) for a in arguments])]


@dataclasses.dataclass
class Function:
    start: int
    parameters: list
    lines: list
    results: list = dataclasses.field(default_factory=list)


def script(lines):
    return "\n".join(lines).encode()


class Programs(Case):
    lines = None

    def ask(self, *words):
        reply = super().ask(*words)
        if self.lines is not None and words[0] not in ("get", "count", "replay", "launches"):
            self.lines.append(" ".join(map(spell, words)))
        return reply

    @contextlib.contextmanager
    def recording(self, parameters=()):
        """The commands also run as they are given."""
        function = Function(int(self.ask("count")), list(parameters), [])
        outer, self.lines = self.lines, function.lines
        try:
            yield function
        finally:
            self.lines = outer

    @contextlib.contextmanager
    def body(self):
        """Of a cond or a loop. The handles that it makes are gone afterwards."""
        with self.recording() as function:
            yield function
        Case.ask(self, "keep", function.start)

    def replay(self, how, function, arguments=()):
        """`how` lists transformations from the inside out, such as ["grad", "jit"]."""
        reply = self.ask(
            "replay", ",".join(how) or "plain", function.start, function.parameters,
            function.results, script(function.lines), list(arguments),
        )  # fmt: skip
        if how and how[-1] == "export":
            return bytes.fromhex(reply[1:]).decode()
        return [self.get(Handle(word)) for word in reply.split()]

    def by_xla(self, how, function, arguments=()):
        text = self.replay([*how, "export"], function, arguments)
        return run_module(text, [self.get(handle) for handle in arguments])

    def assert_alike(self, actual, expected, roundings=100, note=""):
        """Integers exactly, and each other element within so many roundings of itself.

        An element whose terms cancel cannot be that accurate, so a tenth of the median size is
        added to each. A 16-bit result is computed in float, and gets few roundings of its own.
        """
        self.assertEqual(len(actual), len(expected), note)
        for got, wanted in zip(actual, expected, strict=True):
            wanted = np.asarray(wanted)
            message = "\n".join([str(note), *self.log[-45:]])
            self.assertEqual((got.dtype, got.shape), (wanted.dtype, wanted.shape), message)
            if kind(wanted.dtype) < 2:
                np.testing.assert_array_equal(got, wanted, message)
                continue
            count = min(roundings, 4) if wanted.dtype.itemsize == 2 else roundings
            tolerance = float(jax.numpy.finfo(wanted.dtype).eps) * count
            sizes = np.abs(plain(wanted)[np.isfinite(wanted) & (wanted != 0)])
            floor = tolerance * float(np.median(sizes)) / 10 if sizes.size else 0
            np.testing.assert_allclose(plain(got), plain(wanted), tolerance, floor, err_msg=message)
