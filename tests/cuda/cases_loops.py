"""The loop words themselves."""

import numpy as np

from scratchnet.kernels import (
    atomic_add,
    kernel,
    lane_max,
    lane_sum,
    lanes,
    prange,
    to_device,
    to_host,
    zeros,
)


@kernel
def summarise_rows(x, scale, summary, counts):
    for row in prange(len(x)):
        total, largest = np.float32(0), np.float32(-np.inf)
        for c in lanes(x.shape[1]):
            total += scale * x[row, c]
            largest = max(largest, x[row, c])
            atomic_add(counts, (row, 1 if x[row, c] > 0 else 0), 1)
        summary[row, 0], summary[row, 1] = lane_sum(total), lane_max(largest)


def case_loop_words(device, large):
    x = np.random.default_rng(0).standard_normal((9001, 77) if large else (5, 7), np.float32)
    summary, counts = zeros((len(x), 2), np.float32, device), zeros((len(x), 2), np.int32, device)
    summarise_rows(to_device(x, device)[:, ::-2], np.float32(0.5), summary, counts)
    return [to_host(summary), to_host(counts.T[::-1])]
