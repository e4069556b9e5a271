"""The base class of the methods trained with PyTorch."""

from abc import abstractmethod
from functools import cached_property
from typing import Annotated

from pydantic import Field

from cofipoints.errors import require_extra
from cofipoints.models.base import Method, ProgressCallback
from cofipoints.ranking.ranker import Ranker
from cofipoints.utils.validation import Settings
lazy from cofipoints.models.pytorch.trainer import Trainer

Device = Annotated[
    str,
    Field(pattern=r"^(cpu|cuda|mps|xpu)(:\d+)?$", description="PyTorch device, such as cuda:0"),
]

TORCH_IMPORT_BYTES = 3e8  # memory used by importing PyTorch and its optimizers


class TorchMethod[P: Settings](Method[P]):
    """A method that trains in epochs with PyTorch, and runs inference on NumPy arrays."""

    schedule = "epochs"
    serves_new_users = True
    uses_weights = True
    varies_with_threads = True

    @abstractmethod
    def create_trainer(self) -> Trainer:
        """Return a trainer with initial weights. The first call imports PyTorch."""

    @cached_property
    def trainer(self) -> Trainer:
        """The current weights and optimizer state."""
        require_extra("torch", "torch")
        return self.create_trainer()

    def advance(self, until: int, tick: ProgressCallback) -> None:
        self.trainer.train_until(until, self.threads, tick)

    def ranker(self) -> Ranker:
        return self.trainer.export_ranker()

    @classmethod
    def versions(cls) -> dict[str, str]:
        return {"torch": str(require_extra("torch", "torch").__version__)}
