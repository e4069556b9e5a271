"""The training loop: Adam over shuffled batches, with a private random number generator."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from cofipoints.errors import ConfigError
from cofipoints.kernels.float_math import flush_denormals
from cofipoints.models.base import ProgressCallback
from cofipoints.ranking.ranker import Ranker


def find_device(name: str) -> torch.device:
    """Return the device `name`, or raise `ConfigError` if it is unavailable."""
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError, ImportError) as error:  # the type depends on the backend
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"device: PyTorch cannot use {name} here ({cause:.100})") from None


@contextmanager
def limit_torch_threads(thread_count: int) -> Iterator[None]:
    """Set PyTorch's intra-op thread count for the calling thread, and restore it on exit."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def copy_to_array(tensor: Tensor) -> np.ndarray:
    """Return a NumPy array that shares no memory with `tensor`."""
    return tensor.numpy(force=True).copy()


class Trainer(ABC):
    """A model's weights, and the loop that minimizes its loss.

    Attributes:
        device: The device of all tensors.
        rng: The only source of randomness. It runs on the CPU, so samples are device-independent.
        weights: The trainable tensors, by name.
        completed_epochs: The training progress, which is fractional within an epoch.
    """

    def __init__(self, device: str, seed: int, example_count: int, batch_size: int) -> None:
        self.device, self.rng = find_device(device), np.random.default_rng(seed)
        self.weights: dict[str, Tensor] = {}
        self.completed_epochs = 0.0
        self._example_count = example_count
        self._batch_count = math.ceil(example_count / batch_size)

    @abstractmethod
    def compute_loss(self, batch: np.ndarray) -> Tensor:
        """Return the mean loss of the examples whose sorted indices are `batch`."""

    @abstractmethod
    def export_ranker(self) -> Ranker:
        """Return a ranker that holds a NumPy copy of the current weights."""

    def copy_to_device(self, array: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        """Return a copy of `array` as a tensor on `device`."""
        return torch.tensor(array, dtype=dtype, device=self.device)

    def initialize_weights(self, values: Mapping[str, np.ndarray], learning_rate: float) -> None:
        """Create `weights` from their initial `values`, and the optimizer."""
        self.weights = {
            name: self.copy_to_device(array).requires_grad_() for name, array in values.items()
        }
        self._optimizer = torch.optim.Adam(self.weights.values(), learning_rate, fused=True)

    def train_until(
        self, epoch_count: int, thread_count: int, report_progress: ProgressCallback
    ) -> None:
        """Train until `completed_epochs` is `epoch_count`, and report it after each step."""
        with limit_torch_threads(thread_count), flush_denormals(), torch.enable_grad():
            for epoch in range(int(self.completed_epochs), epoch_count):
                permutation = self.rng.permutation(self._example_count)
                for step, batch in enumerate(np.array_split(permutation, self._batch_count), 1):
                    self.compute_loss(np.sort(batch)).backward()
                    self._optimizer.step()
                    self._optimizer.zero_grad()
                    self.completed_epochs = epoch + step / self._batch_count
                    report_progress(self.completed_epochs)
