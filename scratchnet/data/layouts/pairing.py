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

    # A table may list a volume slice by slice, so each is counted once.
    volumes = {
        (row.shown_as, row.sequence): folders_of(row.image) for row in rows if not is_picture(row.image)
    }
    below = Counter((home[:k], key[1]) for key, home in volumes.items() for k in range(len(home) + 1))
    for row in rows:
        if is_picture(row.image) and not row.series:
            row.masks = tuple(sorted(named_like(row.image, solid=False)))
            continue
        home = folders_of(row.image)
        alone_in = [place for place in {home, home[:-1]} if below[place, row.sequence] == 1]
        masks = named_like(row.shown_as, solid=True) or [
            m for place in alone_in for m in by_folder[True, place]
        ]
        row.masks = tuple(sorted(masks))
        if row.series and not masks:  # or a picture for each of its files
            each = [
                named_like(os.path.relpath(path, row.root).replace(os.sep, "/"), False)
                for path in row.series.files
            ]
            row.masks = tuple(min(found) for found in each) if all(each) else ()
