"""Whether the installed CUDA toolkit can make code that this GPU and this driver will run.

A toolkit needs a driver of its own major version or a later one. CUDA 13 dropped the GPUs below compute
capability 7.5, among them the GTX 10xx, the P100 and the V100; CUDA 12 still serves those.
"""

from collections.abc import Sequence
from typing import NamedTuple

Capability = tuple[int, int]


class CudaUnavailableError(RuntimeError):
    """The `cuda` extra, the driver or the GPU is missing, or they do not suit each other."""


class Release(NamedTuple):
    extra: str
    least_driver: int
    least_capability: Capability


RELEASES = {12: Release("cuda12", 525, (5, 0)), 13: Release("cuda", 580, (7, 5))}


def require_compatible(
    name: str, capability: Capability, driver: int, toolkit: int, targets: Sequence[Capability]
) -> None:
    """`driver` and `toolkit` are major CUDA versions, and `targets` are what the toolkit compiles for."""
    if capability in targets and driver >= toolkit:
        return
    gpu = "the {} has compute capability {}.{}".format(name, *capability)
    suitable = [version for version, release in RELEASES.items() if capability >= release.least_capability]
    if not suitable:
        raise CudaUnavailableError(f"{gpu}, which is too old for CUDA {min(RELEASES)}: use the CPU")
    if capability in targets:
        cause = f"the installed CUDA {toolkit} needs a newer driver than this one, which is for CUDA {driver}"
    else:
        cause = f"{gpu}, which the installed CUDA {toolkit} does not support"
    best = max((version for version in suitable if version <= driver), default=max(suitable))
    steps = []
    if driver < best:
        steps.append(f"update NVIDIA's driver to {RELEASES[best].least_driver} or later")
    if best != toolkit or capability not in targets:
        steps.append(f"in a new environment, run `pip install '.[{RELEASES[best].extra}]'` in the checkout")
    raise CudaUnavailableError(f"{cause}: {', and '.join(steps)}")
