"""The Bayesian models in bands of occupied rows on a CPU, and from CUDA graphs on a GPU."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from isarlab.fast.compilation import exclude_from_compilation
from isarlab.fast.module import AcceleratedModule
from isarlab.fast.range_cells import can_split_rows, infer_in_bands, infer_occupied_rows
from isarlab.fast.replay import call_with_replay
from isarlab.models.bayesian.base import BayesianModel
from isarlab.models.bayesian.priornet import PriorNet
from isarlab.models.bayesian.sbl import Sbl
from isarlab.models.estimate import Estimate
from isarlab.physics.aperture import Aperture


class _FastBayesian(AcceleratedModule, BayesianModel):
    can_skip_cells: ClassVar[bool] = False

    @exclude_from_compilation
    def infer(self, data: Tensor, aperture: Aperture, floor: Tensor) -> Estimate:
        if not can_split_rows(self, data, aperture):
            return call_with_replay(_FastBayesian._infer_plain, self, data, aperture, floor)
        return self._infer_by_rows(self._infer_plain, data, aperture, floor)

    @exclude_from_compilation
    def infer_in_gaps(self, data: Tensor, aperture: Aperture, floor: Tensor) -> Estimate:
        return self._infer_by_rows(super().infer_in_gaps, data, aperture, floor)  # type: ignore[safe-super]

    def _infer_plain(self, data: Tensor, aperture: Aperture, floor: Tensor) -> Estimate:
        return super().infer(data, aperture, floor)  # type: ignore[safe-super]

    def _infer_by_rows(
        self, infer_plain: Callable[..., Estimate], data: Tensor, aperture: Aperture, floor: Tensor
    ) -> Estimate:
        if not can_split_rows(self, data, aperture):
            return infer_plain(data, aperture, floor)
        estimates = []
        for item in torch.arange(len(data))[:, None]:
            infer = partial(infer_in_bands, partial(infer_plain, floor=floor[item]))
            if self.can_skip_cells and self.skip_empty_cells:
                infer = partial(infer_occupied_rows, infer)
            estimates.append(infer(data.narrow(0, int(item), 1), aperture.select(item)))
        return Estimate.concatenate(estimates)


class FastSbl(_FastBayesian, Sbl):
    pass


class FastPriorNet(_FastBayesian, PriorNet):
    can_skip_cells = True

    @exclude_from_compilation
    def infer_and_finish(self, data: Tensor, aperture: Aperture, floor: Tensor) -> Estimate:
        return self._infer_by_rows(super().infer_and_finish, data, aperture, floor)
