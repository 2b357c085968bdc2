"""How much of each kind of tumour survives eo_capsnet's skull stripping, with its margin and without.

    python -m benchmarks._skull_margin FOLDER

The folder is a data set with masks, and with tumours in every class.
"""

import sys

import numpy as np
from scipy import ndimage

from features import brain_mask
from scratchnet.data import load_dataset
from scratchnet.data.framing import prepare_scan
from scratchnet.data.prepare import resize_mask

SIDE = 128  # that of the presets `quick` and `full`

if __name__ == "__main__":
    dataset = load_dataset(sys.argv[1])
    prepared = {scan: prepare_scan(scan.image(), scan.spacing) for scan in dataset.scans}
    brains = brain_mask(np.stack([one.framed(SIDE) for one in prepared.values()]))
    tumours = np.stack([resize_mask(one.frame.cut(scan.mask()), SIDE) for scan, one in prepared.items()])
    sizes = tumours.sum(axis=(1, 2))
    for margin in (0, 0.04):
        reach = 2 * round(margin * SIDE) + 1
        kept = (ndimage.maximum_filter(brains, (1, reach, reach)) & tumours).sum(axis=(1, 2))
        shares = np.bincount(dataset.labels, kept) / np.bincount(dataset.labels, sizes)
        by_class = ", ".join(
            f"{name} {share:.2%}" for name, share in zip(dataset.classes, shares, strict=True)
        )
        print(
            f"margin {margin:.0%}: {by_class}; {np.sum(kept < 0.9 * sizes)} of {len(kept)} lose over a tenth"
        )
