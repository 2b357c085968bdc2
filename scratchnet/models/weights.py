"""ImageNet weights, from a file or from Hugging Face."""

import os
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Published(NamedTuple):
    """Weights on Hugging Face. The revision is fixed, so that everyone gets the same numbers."""

    network: str
    repo_id: str
    revision: str
    filename: str = "model.safetensors"

    def find(self, path: str | os.PathLike[str] | None) -> Path:
        """`path` if there is one. Else the file is fetched once, and kept in Hugging Face's cache."""
        if path:
            return Path(path).expanduser()
        advice = f"or download {self.filename} from huggingface.co/{self.repo_id} and pass its path"
        try:
            from huggingface_hub import hf_hub_download
        except ImportError:
            raise ImportError(
                f"{self.network}'s weights need `pip install '.[pretrained]'` in the checkout, {advice}"
            ) from None
        try:
            return Path(hf_hub_download(repo_id=self.repo_id, filename=self.filename, revision=self.revision))
        except OSError as error:
            raise OSError(
                f"{self.network}'s weights could not be fetched: try again online, {advice}"
            ) from error


def read_weights(path: Path, prefix: str | tuple[str, ...]) -> dict[str, Any]:
    """The arrays whose names start with `prefix`. PyTorch's .pth files are pickles, which can run code."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no weights file at {path}")
    if zipfile.is_zipfile(path) and path.suffix.lower() == ".npz":
        with np.load(path) as archive:
            return {key: archive[key] for key in archive if key.startswith(prefix)}
    try:
        from safetensors import SafetensorError, safe_open
    except ImportError:
        raise ImportError(f"reading {path} needs `pip install '.[pretrained]'` in the checkout") from None
    try:
        with safe_open(path, "numpy") as file:
            return {key: file.get_tensor(key) for key in file.keys() if key.startswith(prefix)}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path} is no whole .safetensors or .npz file: {error}") from None
