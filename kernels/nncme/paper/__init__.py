"""The `paper` closure: the network, loss and optimiser of Jiang et al. 2021, trained in stacks."""

from .timed import solve_in_time
from .training import train

__all__ = ["solve_in_time", "train"]
