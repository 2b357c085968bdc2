"""A shallow neural network, differentiated by scratchnet's own engine."""

import contextlib
import contextvars
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numba
import numpy as np
from numpy.typing import ArrayLike

import scratchnet  # its engine is loaded on first use
from scratchnet.arguments import one_of, positive_number, whole_number
from scratchnet.classic.estimator import Classifier, softmax
from scratchnet.classic.minimisers import adam, lbfgs
from scratchnet.classic.settings import finite_number
from scratchnet.kernels.threads import one_blas_thread

if TYPE_CHECKING:
    from scratchnet import Tensor

ALL = slice(None)


class ShallowNetwork(Classifier):
    """Fully connected layers with ReLU between them, and a softmax at the end.

    From Glorot's uniform weights and zero biases, it minimises

        (-Σᵢ ln P(yᵢ | xᵢ) + ½ alpha Σ |W|²) / n

    over batches of n = 200 rows if `solver` is "adam", and over all n rows at once if it is "lbfgs".
    `parameters_` holds each layer's W (outputs, inputs) and then its b, laid end to end.
    """

    learned: ClassVar = {"parameters_": "float parameters"}

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        solver: str = "adam",
        alpha: float = 1e-4,
        max_iter: int = 200,
        tol: float = 1e-4,
        seed: int = 0,
    ) -> None:
        self.hidden_layer_sizes, self.solver, self.alpha = hidden_layer_sizes, solver, alpha
        self.max_iter, self.tol, self.seed = max_iter, tol, seed

    def _fit(self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
        shapes, rng = self._shapes(rows.shape[1]), np.random.default_rng(self.seed)
        sizes = [math.prod(shape) for shape in shapes]
        is_weight = np.repeat([float(len(shape) == 2) for shape in shapes], sizes)  # 0 for a bias
        bound = np.repeat([math.sqrt(6 / sum(shape)) for shape in shapes], sizes)  # Glorot's
        start = is_weight * rng.uniform(-bound, bound)
        X = rows.astype(np.float32)

        def loss(parameters: np.ndarray, batch: np.ndarray | slice = ALL) -> tuple[float, np.ndarray]:
            x, y, tensors = scratchnet.Tensor(X[batch]), classes[batch], _tensors(parameters, shapes)
            entropy = scratchnet.nn.cross_entropy(_forward(x, tensors), y)
            entropy.backward()
            gradient = np.concatenate([tensor.grad.numpy().ravel() for tensor in tensors])
            decay = self.alpha / len(y) * (parameters * is_weight)
            return entropy.item() + decay @ parameters / 2, gradient + decay

        minimise: Callable = lbfgs if self.solver == "lbfgs" else partial(adam, rows=len(X), rng=rng)
        afresh = contextvars.Context().run  # outside any `no_grad` of the caller's
        with _one_thread():
            self.parameters_, self.n_iter_ = afresh(minimise, loss, start, self.max_iter, self.tol)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        x = scratchnet.Tensor(self._new_rows(X).astype(np.float32))
        with _one_thread(), scratchnet.no_grad():
            scores = _forward(x, _tensors(self.parameters_, self._shapes(self.n_features_in_)))
        return softmax(scores.numpy().astype(np.float64))

    def _shapes(self, features: int) -> list[tuple[int, ...]]:
        """Those of each layer's W and b, in turn."""
        widths = [features, *np.ravel(self.hidden_layer_sizes).tolist(), len(self.classes_)]
        return [shape for ins, outs in itertools.pairwise(widths) for shape in ((outs, ins), (outs,))]

    def _check_settings(self) -> None:
        for width in np.ravel(self.hidden_layer_sizes).tolist():
            whole_number("each of hidden_layer_sizes", width, 1)
        one_of("solver", self.solver, ("adam", "lbfgs"))
        finite_number("alpha", self.alpha, 0)
        whole_number("max_iter", self.max_iter, 1)
        positive_number("tol", self.tol)
        whole_number("seed", self.seed, 0)

    def _check_state(self) -> None:
        if len(self.parameters_) != sum(map(math.prod, self._shapes(self.n_features_in_))):
            raise ValueError("parameters_ does not fit hidden_layer_sizes")


def _tensors(parameters: np.ndarray, shapes: list[tuple[int, ...]]) -> list["Tensor"]:
    rest, tensors = parameters.astype(np.float32), []
    for shape in shapes:
        piece, rest = rest[: math.prod(shape)], rest[math.prod(shape) :]
        tensors.append(scratchnet.Tensor(piece.reshape(shape), requires_grad=True))
    return tensors


def _forward(x: "Tensor", tensors: list["Tensor"]) -> "Tensor":
    *hidden, last = zip(tensors[::2], tensors[1::2], strict=True)
    for W, b in hidden:
        x = scratchnet.ops.relu(scratchnet.ops.linear(x, W, b))
    return scratchnet.ops.linear(x, *last)


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """The engine cuts long sums among its threads, and training would magnify the change in rounding."""
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        with one_blas_thread():
            yield
    finally:
        numba.set_num_threads(threads)
