"""Names as people type them: of classes, patients, files and the parts of a split."""

import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

# Validation scans are no test scans, so under the given split they are trained on.
PARTS = {
    word + ending: "test" if word.startswith("test") else "train"
    for word in ("train", "training", "val", "valid", "validation", "test", "testing")
    for ending in ("", *(gap + noun for gap in ("", " ", "_", "-") for noun in ("set", "data", "images")))
}
PATIENT_ID = re.compile(r"(p|pt|pat|patient|sub|subj|subject|case|id)[\W_]?\d+|tcga[_-]\w\w[_-]\w{4}")
# The patient's part of a name that goes on to tell one of their visits.
BEFORE_VISIT = re.compile(
    rf"(?:{PATIENT_ID.pattern})(?=[\W_]+([a-z]|(19|20)\d\d-?\d\d-?\d\d))"  # sub-01_ses-2, case3_20240131
    r"|brats_tcia_pat\d+(?=_\d)"  # brats_tcia_pat153_0109
    r"|brats-[a-z]+-\d{5}(?=-\d)",  # BraTS-GLI-00008-001
    re.IGNORECASE,
)
# The patient's part of a slice's name, as in P07_slice3 or BraTS20_Training_001_70.
BEFORE_SLICE = re.compile(
    rf"(?!id)(?:{PATIENT_ID.pattern}|brats\d*[_-](?:[a-z]+\d*[_-])?\d{{3,5}})(?=[\W_]+\w)", re.IGNORECASE
)


def word(pattern: str) -> str:
    """A pattern that matches only between the separators of a name in lower case."""
    return rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])"


# How file names and DICOM series spell each MRI sequence. "T2 FLAIR" is FLAIR, so the first that fits counts.
SEQUENCES = {
    "flair": word(r"(t2w?[\W_]?)?flair|t2f"),
    "t1ce": word(r"t1w?[\W_]?(ce?|gd|gad|post)|ce[\W_]?t1w?"),
    "t1": word(r"t1[nw]?"),
    "t2": word(r"t2w?"),
}
MODALITIES = tuple(SEQUENCES)  # the first is the default
SEQUENCE = re.compile("|".join(SEQUENCES.values()), re.IGNORECASE)
PLANE = re.compile(word(r"ax|axial|tra|transverse|cor|coronal|sag|sagittal"))


def sequence_named(name: str) -> str:
    return next((sequence for sequence, pattern in SEQUENCES.items() if re.search(pattern, plain(name))), "")


def plain(name: str) -> str:
    """What is left of a name without letter case, extra spaces, and the system's way of storing letters."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_patient_id(name: str) -> bool:
    """Such as `sub-01`, `Patient 7` or `case_3_20240131`, but not `p53_mutant`."""
    return bool(re.fullmatch(rf"(?:{PATIENT_ID.pattern})[\W_\d]*", plain(name)))


def patient_in(name: str) -> str:
    """The id that a file or folder is named after, without its visit; "" if there is none."""
    if found := BEFORE_VISIT.match(name):
        return found[0]
    return name if is_patient_id(name) else ""


def is_view(name: str) -> bool:
    """Whether it only tells how scans were taken, as `T1C+` and `axial_flair` do."""
    rest, found = re.subn(f"{SEQUENCE.pattern}|{PLANE.pattern}", "", plain(name))
    return found > 0 and not any(map(str.isalnum, rest))


def meaning(cell: str) -> str:
    """The same for `No tumour.` and `no_tumour`, or for `12.0` and `12`. `007` and `7` stay apart."""
    return re.sub(r"\.0*$", "", plain(cell.replace("_", " ")))


def is_missing(cell: str) -> bool:
    """Empty, a word for that, or a spreadsheet's error."""
    return bool(re.fullmatch(r"[-?]?|n/?a|nan|null|#n/a|#.+[!?]", plain(cell)))


def one_spelling(names: Sequence[str]) -> list[str]:
    """Give names of one meaning, such as `Glioma` and `glioma`, their commonest spelling."""
    counts = Counter(names)
    commonest = {meaning(name): name for name, _ in reversed(counts.most_common())}
    spelling = {name: commonest[meaning(name)] for name in counts}
    return [spelling[name] for name in names]


def natural(name: str) -> list[tuple[str, int]]:
    """A key that sorts 2.png before 10.png."""
    return [(text, int(number or -1)) for text, number in re.findall(r"(\D*)(\d{0,30})", name)]


def stem_of(file: str) -> str:
    """A path's last name, without its extension."""
    return split_suffix(posixpath.basename(file))[0]


def split_suffix(file: str) -> tuple[str, str]:
    """A path's stem, and its extension in lower case. `.nii.gz` is one extension, and `.001` is none."""
    found = re.search(r"(?<=[^/])\.(nii\.gz|[a-z][a-z0-9]{0,3})$", file, re.IGNORECASE)
    return (file[: found.start()], found[0].lower()) if found else (file, "")
