"""Slices and samples of the fitness landscape around a genome."""

from .landscape import SAMPLERS, Landscape, Samples

__all__ = ["SAMPLERS", "Landscape", "Samples"]
