"""Names as people type them: of classes, patients, files and the parts of a split."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

# Validation scans are no test scans, so under the given split they are trained on.
PARTS = {
    **dict.fromkeys(["train", "training", "val", "valid", "validation"], "train"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def plain(name: str) -> str:
    """What is left of a name without letter case, extra spaces, and the system's way of storing accents."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def one_spelling(names: Sequence[str]) -> list[str]:
    """Give names that are plainly the same, such as `Glioma` and `glioma`, their commonest spelling."""
    counts = Counter(names)
    commonest = {plain(name): name for name, _ in reversed(counts.most_common())}
    spelling = {name: commonest[plain(name)] for name in counts}
    return [spelling[name] for name in names]
