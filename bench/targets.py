"""What each workload is, and the figure that it must reach."""

from report import AT_FLOOR, MET, MISSED

# Each has the largest ratio that meets the GPU's target. 1.03 is a tie with a peer that is at the
# memory's limit.
OPERATIONS = {
    "triad": ("`a + 2.5 * b`", 1.03),
    "sincos": ("`sin(x) + cos(y)`, doubles", 1.0),
    "broadcast": ("`(x - row) * column`", 1.03),
    "transpose_add": ("`a + transpose(b)`", 1.03),
    "permute": ("images to channels last", 1.03),
    "stencil": ("7-point Laplacian from views", 0.85),
    "boost": ("`map` over four-vectors", 1.03),
    "sum": ("`sum(a)`", 1.03),
    "sum_columns": ("`sum(a, 0)`", 1.03),
    "sum_short_rows": ("`sum(a, 1)`, rows of 7", 1.03),
    "distance": ("`sum(pow(a - b, 2), 1)`", 1.03),
    "softmax": ("rows of 4,096, under `jit`", 1.03),
    "cumsum": ("`cumsum(a)`", 0.9),
    "sort": ("`sort` of a quarter as many", 1.03),
    "sort_rows": ("the same elements in rows of 1,024", 0.4),
    "normal": ("normal draws", 1.0),
    "fft": ("complex rows of 4,096", 1.03),
    "fft_filter_1024": ("`ifft(fft(x) * h)`, complex rows of 1,024, under `jit`", 0.6),
    "fft_filter_4096": ("the same, rows of 4,096", 0.6),
    "rings": ("real FFTs of 384 rings of 20 to 784 points, 8 layers", 0.005),
    "matmul": ("square, with no TF32", 1.03),
    "matmul_large": ("on the CPU, four times as wide", 1.03),
    "matmul_shared": ("one matrix of 64² times each of a batch", 1.03),
    "tensor_matmul": ("`float16`, by [a user's kernel](tiles.md) on Weft's side", 2.0),
    "gelu_layer": ("exact `gelu(matmul(x, w) + b)`, `bfloat16`, under `jit`", 1.0),
    "solve": ("square, one right side", 1.1),
    "sparse": ("7-point Laplacian, times a vector", 1.1),
    "sparse_skewed": ("a power-law graph, times a vector", 1.1),
    "cg_sparse": ("`linalg::cg` on that Laplacian, to a residual of 0.001", 0.7),
    "sparse_right": ("a vector times that matrix, against SciPy on the CPU", 1.5),
    "sparse_add": ("that matrix plus another, against SciPy on the CPU", 1.5),
    "sparse_diagonal": ("its diagonal, against SciPy on the CPU", 1.5),
    "conv": ("pictures of 56², 64 to 64 channels, 3×3, no TF32", 1.1),
    "small_step": ("10 rounds of roll, add and mean on 128², under `jit`", 0.75),
    "small_add": ("`a + b` of 1,024 elements", 0.5),
    "first_call": ("a formula that no cache has seen", 1.0),
    "upload_dense": ("512 MiB of pageable memory", 0.25),
    "upload_rows": ("half of each row of it", 0.25),
    "upload_column": ("every fourth element of it", 0.3),
    "download_dense": ("512 MiB back to pageable memory", 0.35),
    "download_rows": ("to half of each row of it", 0.15),
    "download_column": ("to every fourth element of it", 0.2),
}
PROGRAMS = {
    "denoise_small": ("total-variation denoising, 256²", 0.5),
    "denoise_large": ("total-variation denoising, 4,096²", 0.9),
    "turbulence_small": ("pseudo-spectral flow, 256²", 0.5),
    "turbulence_large": ("pseudo-spectral flow, 4,096²", 0.9),
    "cg": ("matrix-free conjugate gradients, 256³", 0.9),
}
# A program that has no target shows whether a gain carries over to other code.
SUITE: dict[str, tuple[str, float | None]] = {
    "jacobi_2d": ("100 Jacobi sweeps, 2,800² doubles", 0.4),
    "fdtd_2d": ("200 steps of Maxwell's equations, 1,000 × 1,200 doubles", 0.25),
    "hdiff": ("flux-limited horizontal diffusion, 512² × 160 doubles", 0.6),
    "lbm_d2q9": ("50 lattice Boltzmann steps, 1,024 × 2,048", 0.35),
    "cavity_flow": ("10 steps of 50 pressure sweeps, 101² doubles", 0.3),
    "gaussian_filter": ("a sigma of 2, 8,192²", 0.7),
    "vadv": ("implicit vertical advection, 256² × 160 doubles", 0.25),
    "floyd_warshall": ("shortest paths between 2,048 nodes", 0.6),
    "nbody": ("20 steps of 2,048 bodies, doubles", 0.7),
    "gemver": ("a rank-2 update and two products, 8,000² doubles", 0.8),
    "pic_deposit": ("the charge of 32 Mi particles on a 512² grid", 0.9),
    "azimint_hist": ("two histograms of 10 million doubles, without `jit`", 0.8),
    "solve_8x8": ("1 Mi linear systems of 8 × 8", 0.25),
    "top_k": ("the largest 16 in each of 65,536 rows of 1,024", 0.25),
    "kmeans": ("one step, 1 Mi points of 32 dimensions, 256 centres", 0.6),
    "resnet": ("a bottleneck block with batch norm, 8 images of 56²", 1.0),
    "attention_f32": ("8 × 16 heads of 2,048 × 64", 1.0),
    "attention_f16": ("the same in `float16`", 1.0),
    "solve_tridiagonal": ("65,536 systems of 160 along the last axis", 0.7),
    "solve_tridiagonal_first": ("the same along the first axis", 0.7),
    "solve_tridiagonal_f64": ("along the last axis, doubles", 0.7),
    "solve_tridiagonal_first_f64": ("along the first axis, doubles", 0.7),
    "wave_3d": ("60 steps of the wave equation, 256³", None),
    "reaction_diffusion": ("200 Gray-Scott steps, periodic, 1,536² doubles", None),
    "black_scholes": ("400 explicit steps, 16,384 options of 128 prices, doubles", None),
    "kalman_bank": ("50 steps of 128 Ki Kalman filters of 4 states, doubles", None),
    "multigrid": ("10 V-cycles, 1,025² doubles", None),
    "mandelbrot": ("200 iterations, 1,536 × 2,048 complex doubles", None),
    "vadv.unrolled": ("`vadv` with C++ loops", None),
    "azimint_hist.traced": ("`azimint_hist` under `jit`", None),
    "kmeans.segment_sum": ("`kmeans` with `segment_sum`", None),
}
# The targets for the geometric mean of the suite's ratios on a GPU, and for the largest of them.
SUITE_MEAN, SUITE_LARGEST = 0.5, 1.05
# These rows are single calls, and are not in that mean.
SINGLE_CALLS = [name for name in SUITE if name.startswith(("solve_tridiagonal", "gaussian_filter"))]
# Only JAX runs these, and they are not in the suite's mean.
GRADIENTS = {
    "sphere_gradient": ("20 steps of shallow water at degree 191, doubles", 0.7),
    "sphere_gradient_dense": ("the same, with padded matrices in place of JAX's FFTs", 0.7),
    "listed_pairs_gradient": ("Lennard-Jones, 110,592 particles with 80 neighbours", 0.7),
    "all_pairs_gradient": ("Lennard-Jones, all pairs of 8,000 particles", 0.7),
    "attention_gradient_f32": ("`attention_f32`, by its three operands", None),
    "attention_gradient_f16": ("the same in `float16`", None),
}
# Kernels in double, each against its own pullback, which may take PULLBACK_COST times as long.
PULLBACKS = {
    "elementwise_pullback": "32 Mi elements, and two `Tracked` parameters",
    "stencil_pullback": "a 5-point stencil, 6,000²",
    "listed_pairs_pullback": "262,144 particles with 80 neighbours",
    "all_pairs_pullback": "all pairs of 13,824 particles",
    "tiled_pairs_pullback": "the same, through local memory",
    "deposit_pullback": "`atomic_add` of 16 Mi particles to a 512² grid",
    "ode_pullback": "1 Mi pendulums, for 200 to 400 steps each",
    "thomas_pullback": "256 Ki tridiagonal systems of 64, in private arrays",
    "group_sum_pullback": "the norms of 128 Ki groups of 256",
}
PULLBACK_COST = 5.0
WORKLOADS = {**OPERATIONS, **PROGRAMS, **SUITE, **GRADIENTS}
ON_CPU = {"small_add": 1.5, "small_step": 1.0, "fft": 1.1, "matmul": 1.1, "matmul_large": 1.1}
ON_CPU |= dict.fromkeys(["sparse_right", "sparse_add", "sparse_diagonal"], 1.5)
WARM_CALL = 10.0  # of 150 operations, against the same call under `frozen`
FILES_TIME, FILES_MEMORY = 1.2, 0.1  # against NumPy's time, and the array's size
FIRST_RUN = 0.33  # its pause, against that of commit 68f3adc
AGAINST_HOST_CODE = 1.05
AGAINST_FFT_GRAPH = 0.45
AGAINST_CUB = 1.03
# The most that the time per element, and the planning time per node, may grow with size.
GROWTH, PLANNING_GROWTH = 1.1, 2.0
LEAST_OF_LAYOUTS = {"layouts_median": 0.85, "layouts_least": 0.5}
SWEEPS = {
    "lengths_seconds": 75.0,
    "lengths_device_mib": 256.0,
    "lengths_host_mib": 256.0,
    "plans_drift_mib": 16.0,
}


def against_peers(name: str, cpu: bool) -> float | None:
    target = WORKLOADS[name][1]
    if not cpu or target is None:
        return target
    return None if name == "first_call" or name in PROGRAMS else ON_CPU.get(name, 1.0)


def base_of(name: str) -> str:
    """The workload whose peers apply: `vadv` for `vadv.unrolled`, which is another spelling."""
    return name.partition(".")[0]


def checksum_tolerance(name: str) -> float:
    """The relative difference that rounding explains. It depends on the program's element type."""
    in_float = "lbm_d2q9 pic_deposit solve_8x8 kmeans resnet attention_f32 wave_3d".split()
    in_float += ["listed_pairs_gradient", "all_pairs_gradient", "attention_gradient_f32"]
    in_float += ["solve_tridiagonal", "solve_tridiagonal_first", "gaussian_filter"]
    loose = {**dict.fromkeys(in_float, 1e-4), "attention_f16": 2e-3, "attention_gradient_f16": 2e-3}
    # Rounding may move a value into the next bin, or change the iteration at which a point escapes.
    loose |= {"azimint_hist": 1e-6, "mandelbrot": 1e-4}
    return loose.get(base_of(name), 1e-8)


def for_kernel(name: str) -> float:
    return 1.05 if name.endswith("_unchecked") else 1.15


def pinned_row(name: str) -> str | None:
    """The copy from or to pinned memory of the bytes that a transfer spans."""
    way = name.partition("_")[0]
    return f"{way}_pinned" if way in ("upload", "download") else None


def gpu_floor(name: str, pinned: float | None, bare_compile: float | None) -> float:
    """A row also passes if it takes at most this many microseconds, whatever the peers take."""
    if name == "first_call":
        return 1.3 * (bare_compile or 0)
    return 70 if name == "rings" else 1.5 * (pinned or 0)


def verdict(is_met: bool, is_at_floor: bool = False) -> str:
    return MET if is_met else AT_FLOOR if is_at_floor else MISSED
