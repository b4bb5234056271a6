"""Strips cost one pass over the chunks, in bounded memory."""

import tracemalloc

import numpy as np
import pytest
from format_samples import SAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st

from clearcube import formats
from clearcube.formats import strips


class Chunked:
    """Counts how often each value's chunk is decoded or encoded."""

    def __init__(self, values, chunks):
        self.values, self.shape, self.dtype, self.chunks = values, values.shape, values.dtype, chunks
        self.touched = np.zeros(values.shape, np.uint8)

    def _touch(self, box):
        sides = zip(box, self.chunks, strict=True)
        self.touched[
            tuple(slice(a.start - a.start % side, a.stop + -a.stop % side) for a, side in sides)
        ] += 1

    def __getitem__(self, box):
        self._touch(box)
        return self.values[box].copy()

    def __setitem__(self, box, values):
        self._touch(box)
        self.values[box] = values


def copy_in_strips(source, target, height, overlap):
    reader, writer, rows = strips.StripReader(source), strips.StripWriter(target), source.shape[0]
    for start in range(0, rows, height):
        above = min(start, overlap)
        writer.write(
            start, reader.read(start - above, min(start + height + overlap, rows))[above : above + height]
        )
    reader.close()


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    chunks=st.tuples(st.integers(2, 41), st.integers(1, 9), st.integers(1, 5)),
    height=st.integers(1, 30),
    overlap=st.integers(0, 5),
    slab_bytes=st.sampled_from([0, 10**6]),
)
def test_each_chunk_is_read_once_and_written_once(chunks, height, overlap, slab_bytes):
    cube = np.arange(41 * 9 * 5).reshape(41, 9, 5)
    source, target = Chunked(cube, chunks), Chunked(np.zeros_like(cube), chunks)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strips, "SLAB_BYTES", slab_bytes)
        patch.setattr(strips, "TILE_BYTES", 2000)
        copy_in_strips(source, target, height, overlap)
    np.testing.assert_array_equal(target.values, cube)
    assert (source.touched == 1).all() and (target.touched == 1).all()


def test_a_chunk_per_band_never_holds_the_cube_in_memory(monkeypatch):
    monkeypatch.setattr(strips, "SLAB_BYTES", 10**5)
    monkeypatch.setattr(strips, "TILE_BYTES", 10**5)
    cube = np.ones((400, 100, 40))
    source, target = Chunked(cube, (400, 100, 1)), Chunked(np.zeros_like(cube), (400, 100, 1))
    tracemalloc.start()
    copy_in_strips(source, target, 10, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cube.nbytes / 4 and target.values.all()


def test_an_image_is_indexed_like_an_array(tmp_path):
    sample = SAMPLES["geotiff_tiled"](tmp_path)
    with formats.open(sample.path) as image:
        at = np.s_
        for key in (
            3,
            -1,
            (),
            at[..., 2],
            at[4, 5, 1],
            at[::-2],
            at[5:30:7, 1],
            at[[9, 2], :, 0],
            at[None],
            at[90:],
        ):
            np.testing.assert_array_equal(image[key], sample.cube[key], strict=True)
        with pytest.raises(IndexError):
            image[99]
    with pytest.raises(ValueError, match="closed"):
        image[0]
