"""The programs of particles.cpp, for the peers."""

from peer import Array

from .backends import Backend, Program, State


def nbody(lib: Backend) -> Program:
    n, steps, dt, soft, xp = lib.size(2048, 21), lib.size(20, 4), 0.01, 0.01, lib.xp

    def pull(x: Array, m: Array) -> State:
        dx, dy, dz = [x[None, :, axis] - x[:, None, axis] for axis in range(3)]
        r2 = dx * dx + dy * dy + dz * dz + soft
        w = r2**-1.5
        return xp.stack([(dx * w) @ m, (dy * w) @ m, (dz * w) @ m], 1), r2

    @lib.step
    def step(t: Array, x: Array, v: Array, a: Array, energy: Array, m: Array) -> State:
        v = v + dt / 2 * a
        x = x + dt * v
        a, r2 = pull(x, m)
        v = v + dt / 2 * a
        potential = xp.triu(m[:, None] * m / xp.sqrt(r2), 1)
        return x, v, a, lib.put_at(energy, t, 0.5 * (m[:, None] * v * v).sum() - potential.sum(), 0)

    def run(x: Array, v: Array, m: Array) -> State:
        x, v, _, energy = lib.counted(
            steps, lambda t, *s: step(t, *s, m), x, v, pull(x, m)[0], lib.zeros((steps,))
        )
        return x, v, energy

    return (
        lib.whole(run),
        lib.noise((n, 3), 1, -1.0, 1.0),
        lib.noise((n, 3), 2, -1.0, 1.0),
        lib.noise((n,), 3, 0.0, 2.0 / n),
    )


def azimint_hist(lib: Backend) -> Program:
    n, bins = lib.size(10000000, 600), lib.size(1000, 17)

    def run(data: Array, radius: Array) -> Array:
        return lib.histogram(radius, bins, data) / lib.histogram(radius, bins)

    return lib.whole(run), lib.noise((n,), 1), lib.noise((n,), 2)


def pic_deposit(lib: Backend) -> Program:
    n, g, xp = lib.size(32 << 20, 700), lib.size(512, 8), lib.xp

    def run(x: Array, y: Array, charge: Array) -> Array:
        i, j, fx, fy = lib.cast(x, "int32"), lib.cast(y, "int32"), x - xp.floor(x), y - xp.floor(y)
        rho = lib.zeros((g * g,), "float32")
        for di in (0, 1):
            for dj in (0, 1):
                rho = lib.add_rows(
                    rho,
                    (i + di) % g * g + (j + dj) % g,
                    charge * (fx if di else 1 - fx) * (fy if dj else 1 - fy),
                )
        return rho

    return (
        lib.jit(run),
        lib.noise32((n,), 1, 0.0, float(g)),
        lib.noise32((n,), 2, 0.0, float(g)),
        lib.noise32((n,), 3),
    )


PROGRAMS = [nbody, azimint_hist, pic_deposit]
