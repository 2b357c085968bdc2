"""The command line that every pipeline shares."""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from scratchnet.data import InputError
from scratchnet.study.pipeline import Pipeline, Settings
from scratchnet.study.protocol import Protocol


@dataclass(frozen=True)
class Options:
    data: str
    protocol: Protocol
    preset: str
    settings: Settings
    device: str
    out: Path | None
    model: str | None
    predict: list[str] | None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (--help lists the options)")


def parse_options(pipeline: type[Pipeline], arguments: Sequence[str] | None) -> Options:
    given = vars(_parser(pipeline).parse_args(arguments))  # holds only what was typed
    device, out = given.pop("device", "cpu"), given.pop("out", None)
    model, predict = given.pop("model", None), given.pop("predict", None)
    if (model is None) != (predict is None):
        raise InputError("--model and --predict go together: --model DIR/model.npz --predict FILE_OR_FOLDER")
    if model is not None and given:
        raise InputError(f"--{next(iter(given))} is for training; --predict uses the model's own settings")
    if given.get("split") == "given" and ("folds" in given or "holdout" in given):
        raise InputError("--split given uses the data set's own folds, so it takes no --folds or --holdout")
    data = given.pop("data", "phantoms")
    preset = given.pop("preset", "quick" if data == "phantoms" else "full")
    protocol = Protocol(**{name: given.pop(name) for name in Protocol.__annotations__ if name in given})
    return Options(data, protocol, preset, pipeline.presets[preset] | given, device, out, model, predict)


def _parser(pipeline: type[Pipeline]) -> argparse.ArgumentParser:
    parser = _Parser(
        description=sys.modules["__main__"].__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    folder = _checked(str, bool, "a path")
    folds = _checked(int, lambda n: n >= 2, "a whole number from 2")
    share = _checked(float, lambda x: 0 < x < 1, "a share between 0 and 1, such as 0.3")
    fold = _checked(_int_or_word, lambda k: k in ("all", "none") or int(k) >= 1, "a fold from 1, all or none")
    seed = _checked(int, lambda n: n >= 0, "a whole number from 0")

    add = parser.add_argument
    add("--data", type=folder, metavar="PATH", help="class folders, or a folder with index.csv (phantoms)")
    add(
        "--split",
        type=str.lower,
        choices=["patient", "slice", "given"],
        help="keep patients apart (the default), draw slices at random as the papers do, or follow the data",
    )
    either = parser.add_mutually_exclusive_group().add_argument
    either("--folds", type=folds, metavar="N", help="cross-validate with N folds (5)")
    either("--holdout", type=share, metavar="SHARE", help="test once, on this share of the scans")
    add("--fold", type=fold, metavar="K|all|none", help="the folds to run (all); none only trains a model")
    add("--preset", type=str.lower, choices=list(pipeline.presets), help="quick on phantoms, else full")
    add("--seed", type=seed, metavar="N", help="of the split and all else that is random (0)")
    add("--device", type=str.lower, choices=["cpu", "cuda"], help="where the kernels run (cpu)")
    add("--out", type=lambda text: Path(text).expanduser(), metavar="DIR", help="a new folder under runs/")
    add("--model", metavar="FILE", help="the model.npz of an earlier run")
    add("--predict", type=folder, nargs="+", metavar="PATH", help="files or folders for --model to label")
    pipeline.add_options(parser)
    return parser


def _int_or_word(text: str) -> int | str:
    return int(text) if text.isdigit() else text.lower()


def _checked(convert: Callable[[str], Any], allowed: Callable[[Any], bool], expected: str) -> Any:
    """An argparse type whose refusal says what was expected."""

    def parse(text: str) -> Any:
        try:
            if allowed(value := convert(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {expected}, not '{text}'")

    return parse
