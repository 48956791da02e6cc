"""The suite's programs for the peers, and the way that they are run. row.cpp is Weft's side."""

import gc
import time
from collections.abc import Callable

from peer import Peer, measure_warm

from . import gradients, library, models, particles, recurrences, stencils, tridiagonal
from .backends import Program, backend_for

PROGRAMS = {
    program.__name__: program
    for module in (stencils, recurrences, particles, library, tridiagonal, models)
    for program in module.PROGRAMS
}
GRADIENTS = {program.__name__: program for program in gradients.PROGRAMS}
"""Only JAX runs these."""
ALL: dict[str, Callable[..., Program]] = {**PROGRAMS, **GRADIENTS}


def figures(peer: Peer, name: str, small: bool, once: bool) -> dict[str, float]:
    """The first call's seconds, a result's checksum, and a call's microseconds, keyed by side."""
    backend = backend_for(peer, small)
    gc.collect()
    backend.release()
    run, *arguments = ALL[name](backend)
    peer.sync(arguments)
    start = time.perf_counter()
    result = run(*arguments)
    peer.sync(result)
    cold = time.perf_counter() - start
    checksum = backend.checksum(result)
    del result
    microseconds = 1e6 * cold if once else measure_warm(peer, lambda: run(*arguments))
    return {f"{peer.name}.cold": cold, f"{peer.name}.checksum": checksum, peer.name: microseconds}
