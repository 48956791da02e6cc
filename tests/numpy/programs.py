"""Records the interpreter's commands as a function, which Weft and XLA can then run again."""

import contextlib
import dataclasses
import os
import pathlib

import jax
import jax.extend.backend
import jaxlib
import numpy as np
from jax._src.lib import xla_client
from session import Case, Handle, kind, plain, spell

# XLA compiles thousands of programs here and runs each once, so its quickest code generator saves
# most of its time. Each flag has XLA's own value, and then the quick one.
XLA_FLAGS = {
    "xla_backend_optimization_level": (3, 0),
    "xla_cpu_use_fusion_emitters": (True, False),
    "xla_llvm_disable_expensive_passes": (False, True),
}
# XLA aborts at a flag that it does not know, so only the pinned version gets any.
REQUIREMENTS = pathlib.Path(__file__).parents[1] / "requirements.txt"
if f"jaxlib=={jaxlib.__version__}" not in REQUIREMENTS.read_text().split():
    XLA_FLAGS = {}
os.environ.setdefault(
    "XLA_FLAGS", " ".join(f"--{name}={quick}".lower() for name, (_, quick) in XLA_FLAGS.items())
)

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")
# Each device's suites ask JAX the same questions.
jax.config.update("jax_compilation_cache_dir", os.environ["WEFT_BUILD"] + "/jax-cache")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def run_module(text, arguments, optimised=True):
    """jaxlib verifies the text as it compiles it."""
    client = jax.extend.backend.get_backend("cpu")
    devices = xla_client.DeviceList(tuple(client.local_devices()[:1]))
    options = xla_client.CompileOptions()
    if optimised:
        options.env_option_overrides = [(name, own) for name, (own, _) in XLA_FLAGS.items()]
    program = client.compile_and_load(text, devices, options)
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

    def by_xla(self, how, function, arguments=(), optimised=False):
        text = self.replay([*how, "export"], function, arguments)
        return run_module(text, [self.get(handle) for handle in arguments], optimised)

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
