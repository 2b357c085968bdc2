"""What a DICOM header declares: whether it holds an anatomical scan, of which sequence, and of whom.

Of the fields that identify a person, only a hash is kept, to tell which series are one patient's. Not even
that is shown: a patient is named after a file or folder.
"""

import hashlib
import re
from functools import cache, lru_cache
from typing import Any

from scratchnet.data.errors import InputError
from scratchnet.data.formats.pictures import check_file_size, check_header
from scratchnet.data.names import plain, word
from scratchnet.data.sequences import PLANE, sequence_of
from scratchnet.data.volume import MAX_SIDE

Tags = dict[str, Any]  # of one frame, by keyword; a tag that is empty is left out
Parsed = dict[tuple[object, ...], Any]  # values by their bytes: most are the same in all files of a series

KEYWORDS = """
    SOPClassUID SOPInstanceUID Modality ImageType BurnedInAnnotation SeriesInstanceUID SeriesDescription
    ProtocolName PatientID PatientName PatientBirthDate StudyInstanceUID Rows Columns NumberOfFrames
    ImageOrientationPatient ImagePositionPatient PixelSpacing SliceThickness SpacingBetweenSlices RescaleSlope
    RescaleIntercept RepetitionTime EchoTime EchoNumbers InversionTime FlipAngle ScanningSequence
    ContrastBolusAgent ContrastBolusAgentSequence DiffusionBValue AcquisitionContrast EchoPlanarPulseSequence
    SamplesPerPixel FrameType EffectiveEchoTime InversionTimes ContrastBolusAgentAdministered
"""
GROUPS = "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"
SCAN_CLASSES = re.compile(r"((Legacy Converted )?Enhanced )?(MR|CT)( Color)? Image Storage")
SCREEN = "screens and reports"
# Why a frame is no anatomical scan: by the words of its ImageType, and by those of its series' description.
NOT_ANATOMICAL = {
    SCREEN: (
        r"screen.?save|screenshot|patient.info|dose.\w+|results|ref.surview|csa.report",
        r"screen.?save",
    ),
    "localisers": (
        r"localizer|scout",
        r"locali[sz]er|loc|\w*scout|survey|smartbrain|calibration|(asset|sense).?(cal|ref)",
    ),
    "field maps and phase images": (
        r"field.?map|b0|b1|p|phase|phase.map|r|real|i|imaginary",
        r"field.?map\w*|b[01].?map|b0",
    ),
    "diffusion, perfusion and functional series": (
        r"diffusion|adc|eadc|fa|tracew|perfusion|asl|fmri|mosaic",
        r"[sde]?(dwi|dti|adc)|diff|diffusion|perf|perfusion|pwi|dsc|p?c?asl|bold|fmri",
    ),
    "spectra": (r"spectroscopy", r"probe|svs|csi|mrs|spectro\w*"),
    "projections and subtractions": (r"projection.image|mip|mnip|minip|sub|subtraction", r"mip|minip"),
}
NOBODY = re.compile(r"[\W_0x]*|(anon[a-z]*|unknown|none|n/?a|removed|patient)[\W_]*(patient|id|name)?")


def read_frames(path: str, parsed: Parsed) -> list[Tags]:
    """The tags of each frame. A file without pixels, such as a report, gives those of its header."""
    import pydicom

    check_file_size(path)
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True, specific_tags=_wanted(*GROUPS))
    tags = _values(header, parsed)
    if kind := tags.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID"):
        tags["SOPClassUID"] = kind
    if "Rows" not in tags and (not kind or "Image" in kind.name):
        raise InputError("not a DICOM file, or one that ends early")
    frames = int(tags.get("NumberOfFrames") or 1)
    if "Rows" not in tags or (kind and "Image" not in kind.name):
        return [tags]
    check_header(tags["Rows"] * tags["Columns"], 1)
    if not 0 < frames <= MAX_SIDE:
        raise InputError(f"has {frames} frames; the limit is {MAX_SIDE}")
    # An enhanced file keeps most tags in functional groups: the shared ones, and each frame's own.
    shared, own = (header.get(name) or [] for name in GROUPS)
    for groups in shared:
        tags |= _in_groups(groups, parsed)
    return [
        tags | _in_groups(own[frame], parsed) if own else tags | {"frame": frame} for frame in range(frames)
    ]


@cache
def _wanted(*more: str) -> Any:
    from pydicom.tag import Tag

    return {Tag(keyword): keyword for keyword in (*KEYWORDS.split(), *more)}


def _values(dataset: Any, parsed: Parsed) -> Tags:
    tags = {}
    for tag, stored in list(dataset.items()):
        if keyword := _wanted().get(tag):
            key = keyword, stored.VR, dataset.original_encoding, stored.value if stored.is_raw else object()
            if key not in parsed:
                element = dataset[tag]
                value = tuple(element.value) if element.VM > 1 or element.VR == "SQ" else element.value
                parsed[key] = None if element.is_empty else value
            if parsed[key] is not None:
                tags[keyword] = parsed[key]
    return tags


def _in_groups(groups: Any, parsed: Parsed) -> Tags:
    tags: Tags = {}
    for tag in list(groups.keys()):
        if not tag.is_private and (group := groups[tag]).VR == "SQ" and group.value:
            tags |= _values(group.value[0], parsed)
    for enhanced, classic in (("EffectiveEchoTime", "EchoTime"), ("InversionTimes", "InversionTime")):
        if enhanced in tags:
            tags[classic] = tags[enhanced]
    return tags


def why_skipped(tags: Tags, is_chosen: bool) -> str:
    """Why a frame is no anatomical scan, or "". If the user chose the very file, only screens are refused."""
    kind = tags["SOPClassUID"].name if "SOPClassUID" in tags else "MR Image Storage"
    if tags.get("Modality") == "SEG" or "Segmentation" in kind or "Structure Set" in kind:
        return "segmentation objects, which are read only as NIfTI or NRRD"
    if "Rows" not in tags or "Image" not in kind or tags.get("Modality") == "RTDOSE":
        return "objects without an image"
    types = " ".join(str(tags.get(key, "")) for key in ("ImageType", "FrameType", "AcquisitionContrast"))
    reason = _by_words(types, _description(tags))
    if reason == SCREEN or plain(str(tags.get("BurnedInAnnotation"))) == "yes":
        return SCREEN
    if is_chosen and "MOSAIC" not in types:
        return ""
    if not SCAN_CLASSES.fullmatch(kind):
        return SCREEN if "Secondary Capture" in kind else "images that are neither MRI nor CT"
    if not reason and tags.get("SamplesPerPixel") == 3 and "DERIVED" in types:
        return "colour maps"
    is_echo_planar = "EP" in str(tags.get("ScanningSequence")) or tags.get("EchoPlanarPulseSequence") == "YES"
    if not reason and (tags.get("DiffusionBValue") or (is_echo_planar and sequence(tags) != "flair")):
        return "diffusion, perfusion and functional series"
    return reason


@lru_cache(1024)
def _by_words(types: str, description: str) -> str:
    values = re.findall(r"\w[\w ]*", types.lower())
    for reason, (in_types, in_description) in NOT_ANATOMICAL.items():
        if any(re.fullmatch(in_types, value.strip()) for value in values):
            return reason
        if re.search(word(in_description), description):
            return reason
    return ""


def _description(tags: Tags) -> str:
    return plain(str(tags.get("SeriesDescription") or tags.get("ProtocolName") or ""))


def sequence(tags: Tags) -> str:
    if tags.get("Modality") == "CT":
        return "ct"
    if tags.get("ContrastBolusAgentAdministered") == "NO":
        tags = tags | {"ContrastBolusAgent": ""}
    elif "ContrastBolusAgentSequence" in tags:
        tags = tags | {"ContrastBolusAgent": "coded"}
    return sequence_of(tags, _description(tags))


def protocol(tags: Tags) -> str:
    """The same for series that differ only in their plane or their number."""
    words = re.findall(r"[^\W\d_]+", PLANE.sub(" ", _description(tags)))
    return digest(words, tags.get("EchoTime"))


def identity(tags: Tags, path: str) -> str:
    """From the first of these that an anonymiser has left: the id, the name and birth date, the study."""
    number, name = (plain(str(tags.get(key, ""))) for key in ("PatientID", "PatientName"))
    if not NOBODY.fullmatch(number):
        return digest(number)
    if not NOBODY.fullmatch(name):
        return digest(name, tags.get("PatientBirthDate"))
    return digest(tags.get("StudyInstanceUID") or tags.get("SeriesInstanceUID") or path)


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(list(map(str, parts))).encode()).hexdigest()
