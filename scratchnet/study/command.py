"""An example's `main`."""

import gc
from collections.abc import Sequence

from scratchnet.kernels import announce_compiling, require_device
from scratchnet.study.errors import run_command
from scratchnet.study.labelling import label
from scratchnet.study.options import parse_options
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.study import study


def main(pipeline: type[Pipeline], arguments: Sequence[str] | None = None) -> int:
    """Run `pipeline` as the command line says. Returns the exit status: 2 for bad input, after one line."""

    def command() -> None:
        options = parse_options(pipeline, arguments)
        require_device(options.device)
        announce_compiling()
        (label if options.predict else study)(pipeline, options)

    gc.freeze()  # the collector need not search the imported libraries again, now or at exit
    return run_command(command)
