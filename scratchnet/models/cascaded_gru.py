"""The cascaded recurrent network of Hang, Liu, Hong and Ghamisi 2019, which classifies a vector."""

from scratchnet import nn, ops
from scratchnet.nn.layers import require_sizes
from scratchnet.tensor import Tensor


class CascadedGRU(nn.Module):
    """(N, k) features -> logits (N, classes). It reads the k numbers as a sequence, in two rounds.

        z_1 ... z_l    the features in l `groups` of floor(k / l); the last group takes the rest too
        F_i            the first GRU's last state after reading z_i, one number at a time
        logits         a linear layer on the second GRU's last state after reading F_1 ... F_l

    So no GRU has to remember across more than about k / l steps. All groups share the first GRU's weights.
    """

    def __init__(self, classes: int, groups: int = 4, hidden: tuple[int, int] = (128, 256)) -> None:
        require_sizes("CascadedGRU", groups=groups)
        self.groups = groups
        self.within = nn.GRU(1, hidden[0])
        self.across = nn.GRU(hidden[0], hidden[1])
        self.head = nn.Linear(hidden[1], classes)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 2 or x.shape[1] < self.groups:
            raise ValueError(f"CascadedGRU: features must be (N, {self.groups} or more), not {x.shape}")
        length, rest = divmod(x.shape[1], self.groups)
        if rest == 0:
            F = self._summarise(x, self.groups)
        else:
            last = (self.groups - 1) * length
            F = ops.concatenate(
                [self._summarise(x[:, :last], self.groups - 1), self._summarise(x[:, last:], 1)]
            )
        _, state = self.across(F)
        return self.head(state[0])

    def _summarise(self, x: Tensor, groups: int) -> Tensor:
        """(groups, N, hidden). Groups of one length go through the first GRU together, as one batch."""
        steps = x.reshape(x.shape[0], groups, -1).transpose(2, 1, 0)  # (length, groups, N)
        _, state = self.within(steps.reshape(steps.shape[0], -1, 1))
        return state.reshape(groups, x.shape[0], -1)
