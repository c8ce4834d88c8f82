"""How much data each fast path processes at once. Sizes are in pixels unless stated otherwise.

A CPU is fastest on blocks that stay in its cache from one pass to the next; its sizes were measured
on cores with 1 MB of cache. A GPU needs larger blocks to be saturated, and they need only fit.
"""

from typing import NamedTuple

from torch import Tensor


class Budget(NamedTuple):
    """A size limit for each kind of device."""

    cpu: int
    gpu: int

    def get_limit(self, values: Tensor) -> int:
        """Return the limit for the device that `values` is on."""
        return self.cpu if values.is_cpu else self.gpu


# The frames of a stack that a model gets in one call.
FRAME_GROUP = Budget(2**16, 2**21)
# The subproblems that FISTA and ADMM step together.
L1_BLOCK = Budget(2**16, 2**62)
# Up to this size of batch, a GPU gains more from fixed shapes than from skipping range cells.
L1_MAX_UNSCREENED_GPU_PIXELS = 2**20
# A tile of the DnCNN.
DNCNN_TILE = Budget(40_000, 2**22)
# The columns of such a tile, where an image needs more than one.
DNCNN_TILE_WIDTH = Budget(256, 2048)
# A tile of the default model's CNN.
PRIOR_TILE = Budget(2**17, 2**22)
# A tile of U-Net, PIN and AD-SRNet.
BASELINE_TILE = Budget(2**18, 2**18)
# A tile of ADMM-Net's filters.
FILTER_TILE = Budget(2**15, 2**24)
# A band of range cells that a Bayesian model infers at once on a CPU.
RANGE_BAND_PIXELS = 70_000
# The range cells times the Doppler cells that the search for the sharpest interval holds at once.
INTERVAL_PIXELS = 2**16
# Complex values in each factor of the turntable simulator's matrix product.
TURNTABLE_PHASORS = 2**17
# The samples, over all its candidates, that the joint autofocus refines at once.
AUTOFOCUS_STARTS = Budget(2**17, 2**23)
