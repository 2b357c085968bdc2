"""One pass over the scans, a batch at a time, so that memory holds their descriptions and few pixels."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from scratchnet.data import Scan, resize, scale_to_bytes, thumbnail
from scratchnet.data.prepare import THUMBNAIL, resize_mask
from scratchnet.study.pipeline import Pipeline

BATCH_PIXELS = 1 << 24
GLIMPSE = 64  # pixels a side
MAX_THREADS = 4  # decoders release the GIL, but the Python around them does not


@dataclass(frozen=True)
class Described:
    inputs: np.ndarray  # rows of `Pipeline.describe`
    thumbnails: np.ndarray  # (N, 32, 32) uint8
    shapes: np.ndarray  # (N, 2) the scans' own heights and widths
    masks: np.ndarray | None  # (N, size, size) bool, if they were asked for
    glimpses: np.ndarray  # (N, 64, 64) uint8 if they were asked for, else no rows

    def fingerprints(self) -> np.ndarray:
        """64 bits for each scan, by which it can be recognised but not rebuilt."""
        digests = (hashlib.blake2b(small, digest_size=8).digest() for small in self.thumbnails)
        return np.frombuffer(b"".join(digests), "<u8")


def describe_scans(
    pipeline: Pipeline,
    scans: Sequence[Scan],
    progress: bool = False,
    masks: bool = False,
    glimpses: bool = False,
) -> Described:
    """Read, scale, resize and describe each scan. Training and prediction both come through here."""
    from tqdm import tqdm

    size = pipeline.settings["size"]
    step = max(BATCH_PIXELS // size**2, 1)
    threads = min(numba.config.NUMBA_NUM_THREADS, MAX_THREADS)
    thumbnails = np.empty((len(scans), THUMBNAIL, THUMBNAIL), np.uint8)
    images = np.empty((min(step, len(scans)), size, size), np.uint8)  # reused: fresh memory is slow to touch
    shapes, tumours = np.empty((len(scans), 2), int), np.empty((len(scans) * masks, size, size), bool)
    small = np.empty((len(scans) * glimpses, GLIMPSE, GLIMPSE), np.uint8)
    inputs: Any = None

    def read(rows: range) -> None:
        for row in rows:
            image = scale_to_bytes(scans[row].image())
            images[row % step], thumbnails[row] = resize(image, size), thumbnail(image)
            shapes[row] = image.shape
            if glimpses:
                small[row] = resize(image, GLIMPSE)
            if masks:
                tumours[row] = resize_mask(np.asarray(scans[row].mask(), bool), size)

    bar = tqdm(total=len(scans), unit=" scans", leave=False, disable=None if progress else True)
    with bar, ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(scans), step):
            rows = range(start, min(start + step, len(scans)))
            list(pool.map(read, [rows[t::threads] for t in range(threads)]))
            batch = pipeline.describe(images[: len(rows)])
            inputs = np.empty((len(scans), *batch.shape[1:]), batch.dtype) if inputs is None else inputs
            inputs[rows.start : rows.stop] = batch
            bar.update(len(rows))
    return Described(inputs, thumbnails, shapes, tumours if masks else None, small)
