"""Ask/tell optimisers that maximise a function of a real vector. They do not depend on metrics."""

from .base import Optimizer, Space
from .cma import CMAES
from .ga import GeneticAlgorithm
from .jde import JDE
from .loop import Optimum, maximize, open_evaluator
from .pso import ParticleSwarm
from .random_search import RandomSearch

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "jde": JDE,
    "ga": GeneticAlgorithm,
    "pso": ParticleSwarm,
    "cmaes": CMAES,
    "random": RandomSearch,
}

__all__ = [
    "CMAES",
    "JDE",
    "OPTIMIZERS",
    "GeneticAlgorithm",
    "Optimizer",
    "Optimum",
    "ParticleSwarm",
    "RandomSearch",
    "Space",
    "maximize",
    "open_evaluator",
]
