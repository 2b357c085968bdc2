"""When two data sets mean the same class by different names."""

import re

from scratchnet.data.names import plain

HEALTHY = "no"
SYNONYMS = {
    "none": HEALTHY,
    "non": HEALTHY,
    "normal": HEALTHY,
    "healthy": HEALTHY,
    "control": HEALTHY,
    "controls": HEALTHY,
    "negative": HEALTHY,
    "positive": "yes",
    "abnormal": "yes",
    "": "yes",
    "highgrade": "hgg",
    "lowgrade": "lgg",
}


def class_meaning(name: str) -> str:
    """The same for `Glioma` and `glioma_tumor`; for `notumor`, `no` and `healthy`; for `yes` and `tumour`."""
    core = re.sub(r"tumou?rs?|[\W_]", "", plain(name))
    return SYNONYMS.get(core, core)
