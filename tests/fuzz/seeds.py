"""seeds.py FOLDER: writes the first inputs of each fuzzer, in a subfolder named for it."""

import gzip
import io
import pathlib
import random
import struct
import sys
import zipfile


def npy(code, order, shape, payload, version=1):
    """The payload is bytes, or a count of them."""
    descr = code if code.startswith("[") else repr(code)
    header = f"{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n".encode()
    payload = bytes(range(payload)) if isinstance(payload, int) else payload
    length = len(header).to_bytes(2 if version == 1 else 4, "little")
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + payload


def indices(*values):
    return npy("<i4", False, (len(values),), struct.pack(f"<{len(values)}i", *values))


def sparse(kind, data_shape, **members):
    """A matrix of 2 by 4, with four stored numbers."""
    data = npy("<f4", False, data_shape, struct.pack("<4f", 1, 2, 0, 4))
    return {"format": npy("|S3", False, (), kind), "shape": indices(2, 4), "data": data} | members


def archives(members):
    """As a zip archive, plain and compressed, and in the .npz fuzzer's form without checksums."""
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = b"weft format 1"
            for name, contents in members.items():
                archive.writestr(zipfile.ZipInfo(name + ".npy"), contents, method)
        yield file.getvalue()
    yield b"".join(b"@@" + name.encode() + b"=" + contents for name, contents in members.items())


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
STRUCT = (
    "[('id', '>i2'), ('', '|V2'), (('title', u'x'), '<f4', (2,)), ('in', [('on', '|b1')], (2,))]"
)
TEXT = npy("<U3", False, (), "é漢\0".encode("utf-32-le"))
MEMBERS = [
    {"a/0": npy(">f8", True, (2, 2), 32), "s": npy(STRUCT, False, (2,), 28), "é": TEXT},
    {"__MACOSX/._u": b"attributes", "o": npy("|O", False, (), 9)},
    sparse(b"csr", (4,), indptr=indices(0, 1, 4), indices=indices(3, 0, 1, 2)),
    sparse(b"csc", (4,), indptr=indices(0, 1, 1, 3, 4), indices=indices(1, 0, 1, 0)),
    sparse(b"bsr", (1, 2, 2), indptr=indices(0, 1), indices=indices(1)),
    sparse(b"coo", (4,), row=indices(1, 0, 1, 1), col=indices(3, 0, 3, 2)),
    sparse(b"dia", (1, 4), offsets=indices(1)),
]
SEEDS = {
    "netcdf": [random.Random(seed).randbytes(100) for seed in range(100)],
    "npz": [seed for members in MEMBERS for seed in archives(members)],
    "npy": [
        npy("<f4", False, (2, 3), 24),
        npy(">c8", True, (2, 1, 3), 48, version=2),
        npy("|b1", True, "(3L, 4L)", 12),
        npy("<V2", False, (), 2, version=3),
        npy(">i8", False, (0, 1 << 40), 0),
        npy("=u2", True, (1,) * 30 + (2, 3), 12),
        npy(STRUCT, True, (2,), 28, version=3),
        npy("[('name', '|S4'), ('when', '<M8[s]')]", False, (1,), 12),
        TEXT,
    ],
    "market": [
        *market("coordinate real general", "% note\n3 4 2\n1 1 -1.5D+02\n\n3 4 1e-400\n"),
        *market("coordinate pattern symmetric", "3 3 2\r\n2 1\r\n3 3\r\n"),
        *market("coordinate complex hermitian", "2 2 2\n1 1 1 0\n2 1 nan -inf\n"),
        *market("array integer skew-symmetric", "3 3\n1\n-127\n+0\n"),
        *market("array double general", "1 2\n65504\n0.25"),
    ],
    "hdf5": [random.Random(seed).randbytes(200) for seed in range(100)],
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
