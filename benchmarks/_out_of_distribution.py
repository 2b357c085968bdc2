"""How often a model marks images as out of distribution.

python -m benchmarks._out_of_distribution MODEL [FILE_OR_FOLDER...]

Scans that the model was trained on are left out. Beside the paths given, it tries the photographs and
drawings that come with scikit-image, and images that it makes itself.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import skimage
from PIL import Image, ImageDraw

from scratchnet import load_model
from scratchnet.data import Scan, find_scans
from scratchnet.study.out_of_distribution import BLANK

RANDOM = np.random.default_rng(1)
Y, X = np.mgrid[-1:1:256j, -1:1:256j]


def crop(image: np.ndarray) -> np.ndarray:
    side = int(min(image.shape) * RANDOM.uniform(0.4, 0.9))
    top, left = RANDOM.integers(np.subtract(image.shape, side))
    return image[top : top + side, left : left + side]


def noise(slope: float) -> np.ndarray:
    """White for slope 0, and ever more like clouds above."""
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(256)] * 2)) + 1 / 256
    return np.fft.ifft2(np.fft.fft2(RANDOM.normal(size=(256, 256))) / frequency**slope).real


def text_page(paper: int) -> np.ndarray:
    page, size = Image.new("L", (512, 512), paper), int(RANDOM.integers(10, 40))
    lines = ("".join(RANDOM.choice([*"abcdefghijklmnop   "], 800 // size)) for _ in range(360 // size))
    ImageDraw.Draw(page).multiline_text((30, 30), "\n".join(lines), 255 - paper, font_size=size)
    return np.asarray(page)


def made_images(photographs: list[np.ndarray]) -> dict[str, list[np.ndarray]]:
    return {
        "the same in grey": photographs,
        "grey crops of them": [crop(image) for image in photographs for _ in range(20)],
        "in grey, cut to a disc on black": [
            np.asarray(Image.fromarray(image).resize((256, 256))) * (np.hypot(X, Y) < 0.85)
            for image in photographs
        ],
        "white noise": [noise(0) for _ in range(50)],
        "clouds": [noise(slope) for slope in np.linspace(0.5, 2.5, 100)],
        "gradients": [X * np.cos(a) + Y * np.sin(a) for a in range(20)] + [-np.hypot(X, Y), np.hypot(X, Y)],
        "text": [text_page(paper) for paper in (0, 255) for _ in range(20)],
    }


def main(path: str, *inputs: str) -> None:
    model = load_model(path)
    folder = Path(skimage.__file__).with_name("data")
    photographs = find_scans(
        sorted(file for file in folder.iterdir() if file.suffix in (".png", ".jpg"))
    ).scans
    made = made_images([scan.image() for scan in photographs])
    sets = {name: find_scans([name], modality=None).scans for name in inputs} | {"scikit-image": photographs}
    sets |= {name: [Scan("", image) for image in images] for name, images in made.items()}
    for name, scans in sets.items():
        scans = [replace(scan, sequence="") for scan in scans]  # so that only the pixels decide
        found = model.predict_slices(scans)
        new = ~found.seen_in_training & ~np.array([BLANK in note for note in found.notes])
        print(f"{name}: {found.unfamiliar[new].sum()} of {new.sum()} marked, blanks aside")


if __name__ == "__main__":
    main(*sys.argv[1:])
