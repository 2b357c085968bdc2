"""The command line that every pipeline shares."""

import argparse
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from scratchnet.data import MODALITIES, TARGETS, InputError
from scratchnet.data.framing import PREPARATIONS
from scratchnet.study.pipeline import Pipeline, Settings
from scratchnet.study.protocol import Protocol

COLUMNS = ("patient_column", "label_column")
SELECTION = ("modality", "target", "slices_per_patient", *COLUMNS)  # the arguments of `load_dataset`
FOR_PREDICTION = ("model", "predict", "modality", "patient_column", "device", "out")


@dataclass(frozen=True)
class Options:
    protocol: Protocol
    selection: dict[str, Any]
    preset: str
    settings: Settings
    data: str = "phantoms"
    external: str | None = None
    compare: bool = False
    segmenter: str | None = None
    init: str | None = None
    device: str = "cpu"
    jobs: int = 1
    cluster: str | None = None
    out: Path | None = None
    model: str | None = None
    predict: list[str] | None = None


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (--help lists the options)")


def parse_options(pipeline: type[Pipeline], arguments: Sequence[str] | None) -> Options:
    given = vars(_parser(pipeline).parse_args(arguments))  # holds only what was typed
    _refuse_contradictions(given)

    def take(names: Iterable[str]) -> dict[str, Any]:
        return {name: given.pop(name) for name in names if name in given}

    first_fold: dict[str, Any] = {"fold": 1} if pipeline.trains_network else {}
    protocol = Protocol(**first_fold | take(Protocol.__annotations__))
    if protocol.split != "given":
        protocol.require_fold_among(protocol.parts)
    preset = given.pop("preset", "quick" if given.get("data", "phantoms") == "phantoms" else "full")
    selection, shared = take(SELECTION), take(Options.__annotations__)
    usual = {"preparation": "whole" if preset == "paper" else "head"}
    return Options(protocol, selection, preset, usual | pipeline.presets[preset] | given, **shared)


def _refuse_contradictions(given: dict[str, Any]) -> None:
    if ("model" in given) != ("predict" in given):
        raise InputError("--model and --predict go together: --model DIR/model.npz --predict FILE_OR_FOLDER")
    for name in given:
        flag = "--" + name.replace("_", "-")
        if "model" in given and name not in FOR_PREDICTION:
            raise InputError(f"{flag} is for training; --predict uses the model's own settings")
        for reuse in given.keys() & {"segmenter", "init"}:
            if name in ("weights", "preparation"):
                raise InputError(f"--{reuse} brings its model's own {name}, so it takes no {flag}")
        if given.get("fold") == "none" and name in ("compare", "external"):
            raise InputError(f"{flag} is a test, and --fold none only trains")
    if given.get("split") == "given" and ("folds" in given or "holdout" in given):
        raise InputError("--split given uses the data set's own folds, so it takes no --folds or --holdout")


def _parser(pipeline: type[Pipeline]) -> argparse.ArgumentParser:
    parser = Parser(
        description=sys.modules["__main__"].__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    _add_data(parser.add_argument_group("data"), pipeline)
    _add_evaluation(parser.add_argument_group("evaluation"), pipeline)
    _add_running(parser.add_argument_group("running"))
    presets = list(pipeline.presets)
    parser.add_argument("--preset", type=str.lower, choices=presets, help="quick on phantoms, else full")
    pipeline.add_options(parser)
    return parser


def _add_data(group: Any, pipeline: type[Pipeline]) -> None:
    add = group.add_argument
    add(
        "--data", type=a_path, metavar="PATH", help="a data set's folder, figshare, or phantoms (the default)"
    )
    add(
        "--modality", type=str.lower, choices=MODALITIES, help="where a patient has several sequences (flair)"
    )
    add("--patient-column", metavar="NAME", help="the table's column of patient ids, or none if it has none")
    add("--label-column", metavar="NAME", help="the table's column of classes")
    add(
        "--target",
        type=str.lower,
        choices=TARGETS,
        help="the tumour's type or grade (the default), or whether a slice's mask shows any",
    )
    verb = "train on" if pipeline.segments() else "take"
    add("--slices-per-patient", type=whole_from(1), metavar="N", help=f"{verb} at most so many (all)")
    add(
        "--preparation",
        type=str.lower,
        choices=PREPARATIONS,
        help="frame the head and scale by percentiles, or take the whole image as --preset paper does (head)",
    )
    if pipeline.learns_from_masks:
        either = group.add_mutually_exclusive_group().add_argument
        either("--segmenter", type=a_path, metavar="MODEL", help="use this model's segmenter; needs no masks")
        either("--init", type=a_path, metavar="MODEL", help="fine-tune this model's segmenter")


def _add_evaluation(group: Any, pipeline: type[Pipeline]) -> None:
    share = checked(float, lambda x: 0 < x < 1, "a share between 0 and 1, such as 0.3")
    fold = checked(_int_or_word, lambda k: k in ("all", "none") or int(k) >= 1, "a fold from 1, all or none")
    add, either = group.add_argument, group.add_mutually_exclusive_group().add_argument
    add(
        "--split",
        type=str.lower,
        choices=["patient", "slice", "given"],
        help="keep patients apart (the default), draw slices at random as the papers do, or follow the data",
    )
    either("--folds", type=whole_from(2), metavar="N", help="cross-validate with N folds (5)")
    either("--holdout", type=share, metavar="SHARE", help="test once, on this share of the scans")
    usual = 1 if pipeline.trains_network else "all"
    add(
        "--fold",
        type=fold,
        metavar="K|all|none",
        help=f"the folds to run ({usual}); none only trains a model",
    )
    add("--seed", type=whole_from(0), metavar="N", help="of the split and all else that is random (0)")
    add("--external", type=a_path, metavar="PATH", help="also test on this data set, without what it shares")
    if pipeline.compare is not Pipeline.compare:
        add("--compare", action="store_true", help="also score the method's variants, on the same split")


def _add_running(group: Any) -> None:
    add, either = group.add_argument, group.add_mutually_exclusive_group().add_argument
    add("--device", type=str.lower, choices=["cpu", "cuda"], help="where the kernels run (cpu)")
    either(
        "--jobs",
        type=whole_from(1),
        metavar="N",
        help="processes for the folds, or one fold's candidates (1)",
    )
    either(
        "--cluster", type=a_path, metavar="ADDRESS", help="a Dask scheduler, whose workers take them instead"
    )
    add("--out", type=lambda text: Path(text).expanduser(), metavar="DIR", help="a new folder under runs/")
    add("--model", metavar="FILE", help="the model.npz of an earlier run")
    add("--predict", type=a_path, nargs="+", metavar="PATH", help="files or folders for --model to label")


def whole_from(least: int) -> Any:
    return checked(int, lambda n: n >= least, f"a whole number from {least}")


def a_path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("expected a path, not ''")
    return text


def _int_or_word(text: str) -> int | str:
    return int(text) if text.isdigit() else text.lower()


def checked(convert: Callable[[str], Any], allowed: Callable[[Any], bool], expected: str) -> Any:
    """An argparse type whose refusal says what was expected."""

    def parse(text: str) -> Any:
        try:
            if allowed(value := convert(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {expected}, not '{text}'")

    return parse
