"""One pass over the scans, a batch at a time, so that memory holds their descriptions and few pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numba
import numpy as np

from scratchnet.data import Scan, resize, thumbnail
from scratchnet.data.framing import Prepared, prepare_scan
from scratchnet.data.prepare import THUMBNAIL, fingerprints, resize_mask
from scratchnet.kernels.threads import ThreadPool
from scratchnet.study.pipeline import Pipeline

BATCH_PIXELS = 1 << 24
GLIMPSE = 64  # pixels a side
AIR = 0.12  # the share of its frame's side that a glimpse shows around the head
MAX_THREADS = 4  # decoders release the GIL, but the Python around them does not


@dataclass(frozen=True)
class Described:
    """A row for each scan. `described[rows]` picks some."""

    inputs: np.ndarray  # rows of `Pipeline.describe`
    thumbnails: np.ndarray  # (N, 32, 32) uint8, of the whole images
    frames: np.ndarray  # (N,) each a `Frame`: the part of the scan that the pipeline sees
    masks: np.ndarray | None  # (N, size, size) bool, in the frames, if they were asked for
    glimpses: np.ndarray | None  # (N, 64, 64) uint8, if they were asked for

    def __getitem__(self, rows: Any) -> "Described":
        return replace(self, **{name: array[rows] for name, array in vars(self).items() if array is not None})

    def fingerprints(self) -> np.ndarray:
        """A checksum of each scan."""
        return fingerprints(self.thumbnails)


def describe_scans(
    pipeline: Pipeline,
    scans: Sequence[Scan],
    progress: bool = False,
    masks: bool = False,
    glimpses: bool = False,
    wanted: np.ndarray | None = None,
) -> Described:
    """Read, prepare and describe each scan. Training and prediction both come through here.

    A scan that is not `wanted` gets only its thumbnail. Its other rows stay unwritten, and take no memory.
    """
    from tqdm import tqdm

    size, count = pipeline.settings["size"], len(scans)
    step = max(BATCH_PIXELS // size**2, 1)
    threads = min(numba.config.NUMBA_NUM_THREADS, MAX_THREADS)
    wanted = np.ones(count, bool) if wanted is None else wanted
    thumbnails, frames = np.empty((count, THUMBNAIL, THUMBNAIL), np.uint8), np.empty(count, object)
    images = np.empty((min(step, count), size, size), np.uint8)  # reused: fresh memory is slow to touch
    tumours = np.zeros((count, size, size), bool) if masks else None
    small = np.zeros((count, GLIMPSE, GLIMPSE), np.uint8) if glimpses else None
    inputs: Any = None

    def read(rows: np.ndarray) -> None:
        for row in rows:
            image = scans[row].image()
            thumbnails[row] = thumbnail(image)
            if not wanted[row]:
                continue
            prepared = prepare_scan(image, scans[row].spacing, pipeline.preparation)
            images[row % step], frames[row] = prepared.framed(size), prepared.frame
            if small is not None:
                small[row] = glimpse(prepared)
            if tumours is not None:
                tumours[row] = resize_mask(prepared.frame.cut(np.asarray(scans[row].mask(), bool)), size)

    bar = tqdm(total=count, unit=" scans", leave=False, disable=None if progress else True)
    with bar, ThreadPool(threads) as pool:
        for start in range(0, count, step):
            rows = np.arange(start, min(start + step, count))
            list(pool.map(read, [rows[t::threads] for t in range(threads)]))
            if len(chosen := rows[wanted[rows]]):
                batch = pipeline.describe(images[chosen - start])
                inputs = np.zeros((count, *batch.shape[1:]), batch.dtype) if inputs is None else inputs
                inputs[chosen] = batch
            bar.update(len(rows))
    return Described(inputs, thumbnails, frames, tumours, small)


def glimpse(prepared: Prepared) -> np.ndarray:
    """A small copy of the head and the air about it."""
    return resize(prepared.surroundings(AIR), GLIMPSE)
