"""Reading, writing and resizing PNG files, against Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

GRAY, RGB, PALETTE, GRAY_ALPHA, RGBA = 0, 2, 3, 4, 6
SAMPLES = {GRAY: 1, RGB: 3, PALETTE: 1, GRAY_ALPHA: 2, RGBA: 4}
DEPTHS = dict.fromkeys(SAMPLES, (8, 16)) | {GRAY: (1, 2, 4, 8, 16), PALETTE: (1, 2, 4, 8)}
# Each pass's first column and row, and its steps.
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4)]
ADAM7 += [(0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def header(width, height, depth=8, kind=RGB, interlaced=False):
    fields = struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, interlaced)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", fields)


def random_png(kind=RGB, depth=8, interlaced=False, width=13, height=9):
    """Pillow writes only some kinds. This has a gamma too, and where it can, a clear colour."""
    random = np.random.default_rng(0)
    rows = b""
    for left, top, across, down in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        size = -(-len(range(left, width, across)) * SAMPLES[kind] * depth // 8)
        for _ in range(top, height, down):
            rows += bytes([random.integers(5)]) + random.bytes(size)
    chunks = chunk(b"gAMA", struct.pack(">I", 100_000))
    if kind == PALETTE:
        chunks += chunk(b"PLTE", random.bytes(3 << depth))
    if kind in (GRAY, RGB, PALETTE):
        chunks += chunk(b"tRNS", b"\0\1" * SAMPLES[kind])
    chunks += chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return header(width, height, depth, kind, interlaced) + chunks


def saved_as(name):
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, name)
    return file.getvalue()


@pytest.fixture
def copy(tool, tmp_path):
    def run(contents, *size, expect=0):
        (tmp_path / "in.png").write_bytes(contents)
        result = tool("copy_image")(tmp_path / "in.png", tmp_path / "out.png", *size, expect=expect)
        return result.stderr if expect else np.asarray(Image.open(tmp_path / "out.png"))

    return run


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("interlaced", [False, True])
def test_every_kind_is_read_as_pillow_reads_it(copy, interlaced):
    for kind, depths in DEPTHS.items():
        for depth in depths:
            contents = random_png(kind, depth, interlaced)
            image = Image.open(io.BytesIO(contents))
            if (kind, depth) == (GRAY, 16):  # convert() would clip it, to nearly all white
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            assert np.array_equal(copy(contents), image.convert("RGB")), (kind, depth)


@pytest.mark.parametrize(
    ("size", "scaled", "kept"),
    [
        ((97, 61), (25, 16), (16, 16)),
        ((20, 33), (48, 79), (48, 48)),
        ((64, 64), (24, 24), (24, 10)),
        ((31, 16), (31, 16), (16, 16)),
        ((1, 3), (8, 24), (8, 8)),
        ((33, 66), (28, 56), (28, 28)),  # the tallest that Pillow scales across first
        ((33, 67), (28, 56), (28, 20)),
    ],
)
def test_covering_gives_pillows_bytes(copy, size, scaled, kept):
    contents = random_png(width=size[0], height=size[1])
    left, top = (scaled[0] - kept[0]) // 2, (scaled[1] - kept[1]) // 2
    resized = np.asarray(Image.open(io.BytesIO(contents)).resize(scaled, Image.Resampling.BICUBIC))
    assert np.array_equal(copy(contents, *kept), resized[top:, left:][: kept[1], : kept[0]])


def test_other_files_are_refused(copy):
    whole = random_png()
    for contents, message in [
        (saved_as("JPEG"), "its format is JPEG"),
        (saved_as("WEBP"), "its format is WebP"),
        (b"", "it is empty"),
        (b"a cat", "it is not a PNG file"),
        (whole[:-40], "the PNG is damaged: it ends early"),
        (whole[:-40] + bytes(8) + whole[-32:], "the PNG is damaged"),
        (header(9000, 9000) + chunk(b"IDAT", b""), "it has 9000 x 9000 pixels, and the limit"),
        (header(2**31 - 1, 1) + chunk(b"IDAT", b""), "it has 2147483647 x 1 pixels"),
    ]:
        assert f"in.png: {message}" in copy(contents, expect=2)
