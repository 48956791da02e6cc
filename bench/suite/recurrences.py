"""The programs of recurrences.cpp, for the peers."""

from peer import Array

from .backends import ALL, HEAD, TAIL, Backend, Function, Program, State


def thomas(lib: Backend, axis: int, n: int) -> Function:
    """A solver of tridiagonal systems of n unknowns along one axis."""
    xp = lib.xp

    @lib.step
    def down(k: Array, cs: Array, ds: Array, c: Array, d: Array, *system: Array) -> State:
        lower, middle, upper, right = system
        a = lib.at(lower, k, axis)
        scale = 1 / (lib.at(middle, k, axis) - a * c)
        c, d = lib.at(upper, k, axis) * scale, (lib.at(right, k, axis) - a * d) * scale
        return lib.put_at(cs, k, c, axis), lib.put_at(ds, k, d, axis), c, d

    @lib.step
    def up(k: Array, x: Array, after: Array, cs: Array, ds: Array) -> State:
        k = n - 1 - k
        after = lib.at(ds, k, axis) - lib.at(cs, k, axis) * after
        return lib.put_at(x, k, after, axis), after

    def solve(*system: Array) -> Array:
        def blank() -> Array:
            return xp.zeros_like(system[3])

        def plane() -> Array:
            return lib.copy(xp.zeros_like(system[3][(ALL,) * axis + (0,)]))

        cs, ds, _, _ = lib.counted(
            n, lambda k, *s: down(k, *s, *system), blank(), blank(), plane(), plane()
        )
        return lib.counted(n, lambda k, *s: up(k, *s, cs, ds), blank(), plane())[0]

    return solve


def vadv(lib: Backend) -> Program:
    n, levels, xp, rate = lib.size(256, 5), lib.size(160, 17), lib.xp, 0.15
    solve = thomas(lib, 2, levels)

    @lib.step
    def system(
        stage_tendency: Array, stage: Array, wind: Array, u: Array, tendency: Array
    ) -> State:
        g = 0.125 * (wind[1:, :, 1:] + wind[:-1, :, 1:])
        flux = g * (stage[:, :, 1:] - stage[:, :, :-1])
        lower = lib.put(xp.zeros_like(u), (ALL, ALL, TAIL), -g)
        upper = lib.put(xp.zeros_like(u), (ALL, ALL, HEAD), g)
        right = lib.add(rate * u + tendency + stage_tendency, (ALL, ALL, TAIL), -flux)
        right = lib.add(right, (ALL, ALL, HEAD), -flux)
        return lower, rate - lower - upper, upper, right

    def run(stage_tendency: Array, stage: Array, wind: Array, u: Array, tendency: Array) -> Array:
        return rate * (solve(*system(stage_tendency, stage, wind, u, tendency)) - u)

    s = (n, n, levels)
    return (
        lib.whole(run),
        lib.noise(s, 1),
        lib.noise(s, 2),
        lib.noise((n + 1, n, levels), 3, 0.0, 0.2),
        lib.noise(s, 4),
        lib.noise(s, 5),
    )


def floyd_warshall(lib: Backend) -> Program:
    n, xp = lib.size(2048, 19), lib.xp

    @lib.step
    def step(k: Array, path: Array) -> State:
        return (xp.minimum(path, lib.at(path, k, 1)[:, None] + lib.at(path, k, 0)),)

    run = lib.whole(lambda edges: lib.counted(n, step, edges))
    return run, lib.noise((n, n), 1, 1.0, 10000.0, "int32")


PROGRAMS = [vadv, floyd_warshall]
