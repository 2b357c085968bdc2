"""The download of the Figshare set (Cheng et al., DOI 10.6084/m9.figshare.1512427)."""

import os
import sys
from pathlib import Path

from scratchnet.data.errors import InputError

RETRIES = 3
URL = "https://ndownloader.figshare.com/files"
DOWNLOADS = {  # each file's id at that address, and its MD5 sum
    "brainTumorDataPublic_1-766.zip": (3381290, "74b949ad33f042e6e103523091cd1428"),
    "brainTumorDataPublic_767-1532.zip": (3381296, "7e8a875500d2c8a346f270538e29890e"),
    "brainTumorDataPublic_1533-2298.zip": (3381293, "8227bf6080cb71f15a88be8d25c79ae7"),
    "brainTumorDataPublic_2299-3064.zip": (3381302, "b378a80d6174e5317d59eb28430c6652"),
    "cvind.mat": (7005344, "5ea82eb3212c9fcb84290ccf0beb486d"),
}


def download_figshare() -> Path:
    """The set's folder in the user's cache, after fetching each file that is missing or damaged."""
    import pooch

    folder = (
        Path(os.environ.get("SCRATCHNET_CACHE") or pooch.os_cache("scratchnet")).expanduser() / "figshare"
    )
    cache = pooch.create(
        folder,
        base_url="",
        registry={name: f"md5:{checksum}" for name, (_, checksum) in DOWNLOADS.items()},
        urls={name: f"{URL}/{number}" for name, (number, _) in DOWNLOADS.items()},
        retry_if_failed=RETRIES,
    )
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 16)
    for name in DOWNLOADS:
        try:
            cache.fetch(name, downloader=downloader)
        except (OSError, ValueError) as error:
            cause = " ".join(str(error).split()) if isinstance(error, OSError) else "its checksum is wrong"
            advice = "try again, or download https://doi.org/10.6084/m9.figshare.1512427 and give its folder"
            raise InputError(f"could not download {name} to {folder}: {cause}; {advice}") from error
    return folder
