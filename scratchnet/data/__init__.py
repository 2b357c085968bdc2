"""Reading scans, data set layouts, phantoms, groups and splits. The guide is docs/data.md."""

from scratchnet.data.augment import Augment
from scratchnet.data.dataset import Dataset, Scan
from scratchnet.data.errors import InputError
from scratchnet.data.export import mask_files
from scratchnet.data.formats import open_volume, read_image, read_mask
from scratchnet.data.formats.volume import Volume
from scratchnet.data.groups import Groups, find_groups
from scratchnet.data.loading import find_scans, load_any, load_dataset
from scratchnet.data.phantoms import Phantoms, make_phantoms
from scratchnet.data.prepare import resize, scale_to_bytes, thumbnail
from scratchnet.data.selection import TARGETS
from scratchnet.data.sequences import MODALITIES
from scratchnet.data.splits import given_folds, leaked_groups, stratified_folds, stratified_holdout

__all__ = [
    "MODALITIES",
    "TARGETS",
    "Augment",
    "Dataset",
    "Groups",
    "InputError",
    "Phantoms",
    "Scan",
    "Volume",
    "find_groups",
    "find_scans",
    "given_folds",
    "leaked_groups",
    "load_any",
    "load_dataset",
    "make_phantoms",
    "mask_files",
    "open_volume",
    "read_image",
    "read_mask",
    "resize",
    "scale_to_bytes",
    "stratified_folds",
    "stratified_holdout",
    "thumbnail",
]
