"""The searches by their short names, which selection, tuning and the examples' options take."""

from collections.abc import Callable

from optim.baselines import random_search
from optim.eo import equilibrium
from optim.hho import harris_hawks
from optim.mfo import moth_flame
from optim.search import SearchResult
from scratchnet.arguments import one_of

Method = Callable[..., SearchResult]

SEARCHES: dict[str, Method] = {
    "mfo": moth_flame,
    "eo": equilibrium,
    "hho": harris_hawks,
    "random": random_search,
}


def search_method(method: str | Method) -> Method:
    return method if callable(method) else SEARCHES[one_of("method", method, SEARCHES)]
