"""MetaImage volumes, through SimpleITK: a text header, then the voxels or the name of their file.

ITK takes damaged voxels for good ones, and prints its own complaints, so a file is checked before it gets it.
"""

import math
import os
import re
import zlib
from functools import partial

import numpy as np

from scratchnet.data.errors import InputError
from scratchnet.data.formats.dicom import LPS_TO_RAS
from scratchnet.data.volume import Volume, three_axes

HEADER = re.compile(rb".*?^ElementDataFile *= *(?P<data>[^\r\n]+?) *\r?(\n|\Z)", re.DOTALL | re.MULTILINE)
HEADER_BYTES = 1 << 16


def open_metaimage(path: str) -> Volume:
    try:
        import SimpleITK
    except ImportError:
        raise InputError("MetaImage files need `pip install SimpleITK`") from None

    header = _read_header(path)
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(path)
    try:
        reader.ReadImageInformation()
    except RuntimeError:  # whose text is about ITK's own source files
        raise InputError("damaged MetaImage header") from None
    axes, channels = reader.GetDimension(), reader.GetNumberOfComponents()
    shape = three_axes(reader.GetSize()) + (channels,) * (channels > 1)
    n, affine = min(axes, 3), np.eye(4)
    affine[:n, :n] = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing())[:n, :n]
    affine[:n, 3] = reader.GetOrigin()[:n]
    size = math.prod(shape) * SimpleITK.Image(1, 1, reader.GetPixelID()).GetSizeOfPixelComponent()
    unit = "mm" if re.search(rb"Element(Spacing|Size) *=", header[0]) else "unknown"
    return Volume(path, shape, LPS_TO_RAS @ affine, partial(_decode, path, header, shape, size), unit=unit)


def _read_header(path: str) -> re.Match[bytes]:
    with open(path, "rb") as file:
        header = HEADER.match(file.read(HEADER_BYTES))
    if header:
        return header
    raise InputError("damaged or truncated MetaImage header")


def _decode(path: str, header: re.Match[bytes], shape: tuple[int, ...], size: int) -> np.ndarray:
    import SimpleITK

    _require_whole(path, header, size)
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path, imageIO="MetaImageIO")).T.reshape(shape)


def _require_whole(path: str, header: re.Match[bytes], size: int) -> None:
    """There must be `size` bytes of voxels. Where they are compressed, zlib tests their checksum."""
    name, start = os.fsdecode(header["data"]), header.end()
    if name.upper() != "LOCAL":
        path, start = os.path.join(os.path.dirname(path), name), 0
    if not os.path.isfile(path):
        raise InputError(f"its data file {name} is missing")
    is_whole = os.path.getsize(path) - start >= size
    if re.search(rb"CompressedData *= *true", header[0], re.IGNORECASE):
        stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with zlib's header or gzip's
        packed = np.fromfile(path, np.uint8, offset=start).data
        is_whole = len(stream.decompress(packed, size + 1)) == size and stream.eof
    if not is_whole:
        raise EOFError("its voxels end early")
