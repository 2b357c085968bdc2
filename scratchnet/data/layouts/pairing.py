"""Which mask belongs to which scan, where nothing declares it.

A mask has its scan's path, but for words such as `mask`, `images` and `flair`. In a folder with one volume
and one mask, their names do not matter.
"""

import os
import re
from collections import Counter, defaultdict

from scratchnet.data.files import Folder
from scratchnet.data.formats import is_picture, is_volume
from scratchnet.data.layouts.paths import folders_of, is_mask, subject_of
from scratchnet.data.manifest import Row

BRAIN_MASK = re.compile(r"(brain|bet|head)[\W_]?mask[^/]*$", re.IGNORECASE)


def pair_masks(folder: Folder, rows: list[Row]) -> None:
    by_subject, by_folder = defaultdict(list), defaultdict(list)
    for file in set(folder.files) - folder.passed_over - {row.image for row in rows}:
        if (is_picture(file) or is_volume(file)) and is_mask(file) and not BRAIN_MASK.search(file):
            by_subject[is_volume(file), subject_of(file)].append(file)
            by_folder[is_volume(file), folders_of(file)].append(file)
    if not by_subject:
        return

    def named_like(file: str, solid: bool) -> list[str]:
        found = by_subject.get((solid, subject_of(file)))
        return found or by_subject.get((solid, subject_of(file, any_sequence=True)), [])

    def mask_of_file(path: str) -> str:
        file = os.path.relpath(path, folder.root).replace(os.sep, "/")
        return min(named_like(file, solid=False), default="")

    # How many volumes of each sequence lie at or below each folder. A table may list one slice by slice.
    volumes = [row for row in rows if row.series or not is_picture(row.image)]
    homes = {(row.shown_as, row.sequence): folders_of(row.image) for row in volumes}
    below = Counter((home[:k], key[1]) for key, home in homes.items() for k in range(len(home) + 1))
    for row in volumes:
        home = folders_of(row.image)
        alone_in = [place for place in {home, home[:-1]} if below[place, row.sequence] == 1]
        beside = [mask for place in alone_in for mask in by_folder[True, place]]
        row.masks = tuple(sorted(named_like(row.shown_as, solid=True) or beside))
        if row.series and not row.masks:  # or a picture for each of its files
            each = tuple(map(mask_of_file, row.series.files))
            row.masks = each if all(each) else ()
    for row in set(rows).difference(volumes):
        row.masks = tuple(sorted(named_like(row.image, solid=False)))
