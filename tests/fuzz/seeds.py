"""seeds.py FOLDER: writes the first inputs of each fuzzer, in a subfolder named for it."""

import gzip
import pathlib
import sys


def npy(code, order, shape, payload, version=1):
    header = f"{{'descr': '{code}', 'fortran_order': {order}, 'shape': {shape}, }}\n".encode()
    length = len(header).to_bytes(2 if version == 1 else 4, "little")
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + bytes(range(payload))


def market(banner, body):
    """As bool, int8, uint64, float16, float32 and complex128; and as the last, in gzip."""
    file = f"%%MatrixMarket matrix {banner}\n{body}".encode()
    plain = [bytes([element]) + file for element in (0, 1, 8, 9, 11, 14)]
    return plain + [b"\x0e" + gzip.compress(file, level, mtime=0) for level in (0, 9)]


VALUES = [
    "cuda:0",
    "sim:64",
    "hip:12",
    "vendor",
    "own",
    "1",
    "4096",
    "gfx90a:",
    "gfx9-4-generic:xnack+:sramecc-,gfx1201",
    "sm_90,gfx90a:sramecc+:xnack-",
]
SEEDS = {
    "npy": [
        npy("<f4", False, (2, 3), 24),
        npy(">c8", True, (2, 1, 3), 48, version=2),
        npy("|b1", True, "(3L, 4L)", 12),
        npy("<V2", False, (), 2, version=3),
        npy(">i8", False, (0, 1 << 40), 0),
        npy("=u2", True, (1,) * 30 + (2, 3), 12),
    ],
    "market": [
        *market("coordinate real general", "% note\n3 4 2\n1 1 -1.5D+02\n\n3 4 1e-400\n"),
        *market("coordinate pattern symmetric", "3 3 2\r\n2 1\r\n3 3\r\n"),
        *market("coordinate complex hermitian", "2 2 2\n1 1 1 0\n2 1 nan -inf\n"),
        *market("array integer skew-symmetric", "3 3\n1\n-127\n+0\n"),
        *market("array double general", "1 2\n65504\n0.25"),
    ],
    "einsum": [
        b"ij,jk->ik\n23,34",
        b"...ij, ...jk\n5123,434",
        b"iij->j\n330",
        b"a...b,,B->B...\n2193,,9",
        b"ab,bc,cd,de,ef,fg,gh,hi,ij,ja->\n23,34,45,56,67,78,82,22,21,12",
        b"...,...\n" + b"1" * 30 + b"22," + b"1" * 31 + b"2",
    ],
    "settings": [bytes([knob]) + value.encode() for knob in range(18) for value in VALUES],
}

for name, seeds in SEEDS.items():
    folder = pathlib.Path(sys.argv[1], name)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed{number}").write_bytes(seed)
