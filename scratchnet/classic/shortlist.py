"""What every search for neighbours does: measure a row, and offer it to a sorted list of the nearest."""

import math

from scratchnet.kernels import Array, jit, lane_max, lane_sum, lanes

TIE = 1 + 1e-12  # distances within this ratio differ only by rounding, and count as equal


@jit(reorder=True, _nrt=False)
def powered_distance(a: Array, b: Array, p: float) -> float:
    """Σ |a - b|^p. The usual powers have loops of their own, which the compiler can vectorise."""
    total = 0.0
    if p == 2:
        for c in lanes(len(a)):
            total += (a[c] - b[c]) * (a[c] - b[c])
    elif p == 1 or p == 3:
        for c in lanes(len(a)):
            gap = abs(a[c] - b[c])
            total += gap if p == 1 else gap * gap * gap
    elif p == math.inf:
        for c in lanes(len(a)):
            total = max(total, abs(a[c] - b[c]))
        return lane_max(total)
    else:
        for c in lanes(len(a)):
            total += abs(a[c] - b[c]) ** p
    return lane_sum(total)


@jit(_nrt=False)
def offer(power: float, index: int, powers: Array, indices: Array) -> float:
    """Insert a row into the sorted list of the nearest, if it belongs there. Return the list's last power."""
    last = 0.0
    for _ in lanes(1):  # on CUDA, only a warp's first thread touches the list
        place = len(powers)
        while place > 0 and _comes_before(power, index, powers[place - 1], indices[place - 1]):
            if place < len(powers):
                powers[place], indices[place] = powers[place - 1], indices[place - 1]
            place -= 1
        if place < len(powers):
            powers[place], indices[place] = power, index
        last = powers[-1]
    return lane_max(last)


@jit
def _comes_before(power: float, index: int, other_power: float, other_index: int) -> bool:
    return power <= other_power * TIE if index < other_index else power * TIE < other_power
