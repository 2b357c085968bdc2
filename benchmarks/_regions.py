"""How much tumour `brain_mask` keeps, and how well `find_tumour` segments it.

    python -m benchmarks._regions [FOLDER...]

Phantoms are always scored. Each folder is a data set with masks and patient ids. Every third patient is left
out, since the settings were chosen on those.
"""

import sys
from collections.abc import Iterable

import numpy as np

from features import brain_mask, find_tumour, median_filter
from scratchnet.data import load_dataset, make_phantoms


def dice(found: np.ndarray, truth: np.ndarray) -> float:
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def report(name: str, slices: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    rows = []
    for image, tumour in slices:
        if tumour.any():
            brain = brain_mask(image)
            found = find_tumour(median_filter(image), brain).mask
            rows.append(((brain & tumour).sum(), tumour.sum(), dice(found, tumour)))
    kept, total, overlap = np.transpose(rows)
    print(
        f"{name}: {len(rows)} slices with a tumour, {kept.sum() / total.sum():.1%} of its pixels kept,"
        f" {np.mean(kept < 0.9 * total):.1%} of slices lose over a tenth;"
        f" find_tumour's Dice is {overlap.mean():.2f}"
    )


if __name__ == "__main__":
    phantoms = make_phantoms(patients=40, slices=2, size=128, seed=77)
    scores = list(map(dice, brain_mask(phantoms.images), phantoms.brains))
    print(f"phantoms: the brain's Dice is {np.mean(scores):.3f}, and at least {min(scores):.3f}")
    report("phantoms", zip(phantoms.images, phantoms.masks, strict=True))
    for dataset in (load_dataset(folder, target=None) for folder in sys.argv[1:]):
        seen = set(sorted(set(dataset.patients))[::3])
        report(dataset.name, ((s.image(), s.mask()) for s in dataset.scans if s.patient not in seen))
