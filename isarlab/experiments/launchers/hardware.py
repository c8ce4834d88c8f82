"""The `hardware` section: devices, DDP and data workers."""

import multiprocessing
import os
import sys
from dataclasses import dataclass, replace
from typing import Any

import torch
from lightning_fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.strategies import DDPStrategy

from isarlab.errors import InputError, require_choice, require_integer

_MAX_DEFAULT_WORKER_COUNT = 8
_MAX_CPU_PROCESS_COUNT = 256
# Lightning's names for DDP. All of them get the strategy of `Hardware.make_training_arguments`.
_STRATEGIES = (
    "auto",
    *(
        f"{name}{suffix}"
        for name in ("ddp", "ddp_spawn", "ddp_fork", "ddp_notebook")
        for suffix in ("", "_find_unused_parameters_true", "_find_unused_parameters_false")
    ),
)


@dataclass(frozen=True)
class Hardware:
    """The devices of a run.

    Attributes:
        name: "auto", "cpu", "cuda" or "ddp".
        workers: the number of data loader processes; None chooses it.
        processes: DDP processes on each machine; None is one per GPU, or two without a GPU.
        nodes: the number of machines.
        cpu_only: whether to use the CPU even if there is a GPU.
        gpu: the index of the one GPU to use.
    """

    name: str
    workers: int | None = None
    processes: int | None = None
    nodes: int = 1
    cpu_only: bool = False
    gpu: int | None = None

    def __post_init__(self) -> None:
        require_choice("name", self.name, ("auto", "cpu", "cuda", "ddp"))
        if self.workers is not None:
            require_integer("workers", self.workers, minimum=0)
        require_integer("nodes", self.nodes)
        if self.name == "cuda" and not torch.cuda.is_available():
            raise InputError("hardware=cuda needs a GPU, and there is none: choose auto, cpu, ddp")
        if self.processes is not None:
            max_count = (
                torch.cuda.device_count() if self.accelerator == "cuda" else _MAX_CPU_PROCESS_COUNT
            )
            require_integer("processes", self.processes, maximum=max_count)
        if self.nodes > 1 and not self._is_launched_externally:
            raise InputError(f"nodes={self.nodes} needs Slurm or torchrun to start the processes")

    def extract_trainer_arguments(self, trainer: dict[str, Any]) -> "Hardware":
        """Remove the arguments that choose devices from `trainer`, and return their Hardware.

        Lightning's own launcher would run the whole command again in each process.
        """
        changes: dict[str, Any] = {}
        accelerator, devices = trainer.pop("accelerator", "auto"), trainer.pop("devices", "auto")
        require_choice("trainer.accelerator", accelerator, ("auto", "cpu", "gpu", "cuda"))
        if accelerator != "auto":
            changes = {"cpu_only": True} if accelerator == "cpu" else {"name": "cuda"}
        if isinstance(devices, list):
            if len(devices) != 1 or replace(self, **changes).accelerator == "cpu":
                raise InputError(
                    f"trainer.devices={devices} is not allowed: a list must name one GPU. For "
                    "several, give their count and set CUDA_VISIBLE_DEVICES"
                )
            changes["gpu"], devices = devices[0], 1
        if devices not in ("auto", -1):
            require_integer("trainer.devices", devices)
        strategy, nodes = trainer.get("strategy", "auto"), trainer.pop("num_nodes", self.nodes)
        if self.name == "ddp" or devices not in ("auto", 1) or strategy != "auto" or nodes != 1:
            processes = self.processes if devices in ("auto", -1) else devices
            changes |= {"name": "ddp", "processes": processes, "nodes": nodes}
        hardware = replace(self, **changes)
        if not isinstance(strategy, DDPStrategy):
            if trainer.pop("strategy", "auto") not in _STRATEGIES:
                raise InputError(f"trainer.strategy={strategy} is not allowed: choose auto, ddp")
        elif not hardware._is_launched_externally:
            raise InputError(
                "trainer.strategy with a _target_ needs srun or torchrun: or choose ddp"
            )
        if trainer.get("sync_batchnorm") and (
            hardware.accelerator == "cpu" or hardware.world_size == 1
        ):
            raise InputError(
                "trainer.sync_batchnorm=true needs hardware=ddp on several GPUs: or remove it"
            )
        return hardware

    @property
    def accelerator(self) -> str:
        return (
            "cuda"
            if self.name != "cpu" and not self.cpu_only and torch.cuda.is_available()
            else "cpu"
        )

    @property
    def worker_count(self) -> int:
        """Data loader processes. They keep a GPU supplied, but on a CPU they slow training."""
        if self.workers is not None:
            return self.workers
        # Only forked workers start quickly, and a launcher's own processes may not fork.
        can_fork = sys.platform == "linux" and multiprocessing.parent_process() is None
        if self.accelerator == "cpu" or not can_fork:
            return 0
        core_count = len(os.sched_getaffinity(0)) // (
            self._device_count if self.name == "ddp" else 1
        )
        return min(max(core_count - 1, 0), _MAX_DEFAULT_WORKER_COUNT)

    @property
    def world_size(self) -> int:
        return self._device_count * self.nodes if self.name == "ddp" else 1

    @property
    def is_first_process(self) -> bool:
        """Whether this is the one process that writes the run's directory."""
        if not self._is_launched_externally:
            return True
        return int(os.environ.get("RANK") or os.environ["SLURM_PROCID"]) == 0

    def make_testing_arguments(self) -> dict[str, Any]:
        """Return Trainer keywords for one device, which scores and times each sample once."""
        return {"accelerator": self.accelerator, "devices": 1 if self.gpu is None else [self.gpu]}

    def make_training_arguments(self) -> dict[str, Any]:
        """Return Trainer keywords for all the devices, with the cluster environment as a plugin."""
        if self.name != "ddp":
            return self.make_testing_arguments() | {"plugins": [LightningEnvironment()]}
        environment: ClusterEnvironment = LightningEnvironment()
        if TorchElasticEnvironment.detect():
            environment = TorchElasticEnvironment()
        elif self._is_launched_externally:
            # Lightning would requeue from a checkpoint of its own, in the middle of a step.
            environment = SLURMEnvironment(auto_requeue=False)
        strategy = DDPStrategy(
            start_method="popen" if self._is_launched_externally else "spawn",
            find_unused_parameters=True,
            broadcast_buffers=False,
        )
        return {
            "accelerator": self.accelerator,
            "devices": self._device_count,
            "num_nodes": self.nodes,
            "strategy": strategy,
            "plugins": [environment],
        }

    @property
    def _device_count(self) -> int:
        return self.processes or torch.cuda.device_count() or 2

    @property
    def _is_launched_externally(self) -> bool:
        has_multiple_tasks = SLURMEnvironment.detect() and int(os.environ["SLURM_NTASKS"]) > 1
        return self.name == "ddp" and (has_multiple_tasks or TorchElasticEnvironment.detect())
