"""Reading scans, data set layouts, phantoms, groups and splits. The guide is docs/data.md."""

from scratchnet.data.phantoms import Phantoms, make_phantoms

__all__ = ["Phantoms", "make_phantoms"]
