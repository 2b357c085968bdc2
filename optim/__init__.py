"""Optimisers. The guides: docs/training.md for the gradient ones, docs/optimisers.md for the searches."""

from optim.adam import Adam, AdamW
from optim.baselines import blind_hawks, random_search
from optim.clipping import clip_grad_norm
from optim.eo import equilibrium
from optim.hho import harris_hawks
from optim.methods import SEARCHES
from optim.mfo import moth_flame
from optim.optimizer import Optimizer
from optim.presets import Refinement, preset_space, refine_preset
from optim.schedules import cosine_decay, exponential_decay, step_decay
from optim.search import Progress, SearchResult
from optim.selection import Selection, class_distances, select_features
from optim.sgd import SGD
from optim.spaces import Choice, Integer, Real
from optim.tuning import Trial, Tuning, tune, tune_classifier

__all__ = [
    "SEARCHES",
    "SGD",
    "Adam",
    "AdamW",
    "Choice",
    "Integer",
    "Optimizer",
    "Progress",
    "Real",
    "Refinement",
    "SearchResult",
    "Selection",
    "Trial",
    "Tuning",
    "blind_hawks",
    "class_distances",
    "clip_grad_norm",
    "cosine_decay",
    "equilibrium",
    "exponential_decay",
    "harris_hawks",
    "moth_flame",
    "preset_space",
    "random_search",
    "refine_preset",
    "select_features",
    "step_decay",
    "tune",
    "tune_classifier",
]
