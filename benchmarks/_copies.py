"""How many altered copies are recognised, and whether any two patients are taken for one.

python -m benchmarks._copies DATA...

DATA is a data set with patient ids, or `phantoms`. The limits in scratchnet/data/duplicates.py were tuned on
copies of every second patient, from the first in the order of their ids. The copies here are of the others.
"""

import io
import sys
import time
from collections.abc import Callable

import numpy as np
from PIL import Image

from scratchnet.data import find_groups, load_dataset, scale_to_bytes, thumbnail
from scratchnet.data.duplicates import is_blank
from scratchnet.data.groups import group_scans
from scratchnet.study.leakage.training_record import TrainingRecord

RANDOM = np.random.default_rng(1)


def cropped(image: np.ndarray) -> np.ndarray:
    """Each side loses from 0 to 10%."""
    height, width = image.shape
    top, bottom, left, right = np.rint(RANDOM.uniform(0, 0.1, 4) * [height, height, width, width]).astype(int)
    return image[top : height - bottom, left : width - right]


def saved_again(image: np.ndarray) -> np.ndarray:
    """In any of the eight poses, at 60% to 150% of its size, as a JPEG of quality 75."""
    posed = np.rot90(image[:, :: RANDOM.choice([1, -1])], RANDOM.integers(4))
    height, width = np.rint(np.multiply(posed.shape, RANDOM.uniform(0.6, 1.5))).astype(int)
    file = io.BytesIO()
    Image.fromarray(posed).resize((width, height), Image.Resampling.BILINEAR).save(file, "jpeg", quality=75)
    return np.asarray(Image.open(file))


def with_bars(image: np.ndarray) -> np.ndarray:
    return np.pad(image, [(0, 0), (image.shape[1] // 6,) * 2])


def with_hot_pixel(image: np.ndarray) -> np.ndarray:
    deep = image.astype(np.uint16)
    deep[tuple(RANDOM.integers(image.shape))] = 4095
    return deep


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "turned, resized and saved as JPEG": saved_again,
    "3 pixels cut from each side": lambda image: image[3:-3, 3:-3],
    "0 to 10% cut from each side": cropped,
    "10% cut from every side": lambda image: image[tuple(slice(n // 10, -(n // 10)) for n in image.shape)],
    "cropped, turned, resized, JPEG": lambda image: saved_again(cropped(image)),
    "black bars": with_bars,
    "cropped, with a hot pixel": lambda image: with_hot_pixel(cropped(image)),
}


def measure(data: str) -> None:
    dataset = load_dataset(data, target=None)
    images = [scale_to_bytes(scan.image()) for scan in dataset.scans]
    thumbnails, patients = np.array([thumbnail(image) for image in images]), dataset.patients
    group_scans(dataset.scans[:2], thumbnails[:2])  # compiles
    start = time.process_time()
    groups = group_scans(dataset.scans, thumbnails)
    print(
        f"{dataset.name}: {len(dataset)} slices of {len(set(patients))} patients form {len(groups)} groups,"
    )
    print(f"  with {groups.duplicates} duplicates, in {time.process_time() - start:.2f} s of CPU time.")

    held_out = np.unique(patients, return_inverse=True)[1] % 2 == 1
    rows = np.flatnonzero(held_out & ~is_blank(thumbnails))
    record = TrainingRecord.of(thumbnails[held_out], patients[held_out])
    mistaken = record.knows_images(thumbnails[~held_out]).sum()
    print(f"  A model of the held-out patients takes {mistaken} of the others' slices for its own.")
    print(f"  {f'Copies of {len(rows)} slices':36}  grouped with the original   known to a model")
    for name, change in CHANGES.items():
        copies = np.array([thumbnail(change(images[row])) for row in rows])
        ids = [*patients, *(f"copy {row}" for row in rows)]
        original = find_groups(np.concatenate([thumbnails, copies]), ids).original
        grouped = np.mean(original[len(dataset) :] == original[rows])
        print(f"  {name:36}  {grouped:25.1%}  {record.knows_images(copies).mean():17.1%}", flush=True)


if __name__ == "__main__":
    for data in sys.argv[1:]:
        measure(data)
