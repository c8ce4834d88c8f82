"""The ADMM stage that 2D-ADN, ADMM-Net, DnADMM-Net and ADnDEQ share.

It is (9) to (11) of Li, Bai and Zhou (2D-ADN, doi 10.3390/rs13122326), who write B for u, and
(8) to (10) of Song et al. (ADnDEQ, doi 10.3390/rs18020335).
"""

from collections.abc import Callable

from torch import Tensor

from isarlab.physics.operator import Operator

Denoiser = Callable[[Tensor], Tensor]


def run_admm_stage(
    z: Tensor,
    u: Tensor,
    data: Tensor,
    operator: Operator,
    rho: Tensor | float,
    eta: Tensor | float,
    denoise: Denoiser,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the next x, z and scaled multiplier u, all complex (batch, range, Doppler).

    `data` is A⁺y. For an aperture, the data step is x = w − A⁺(A w − y) / (1 + ρ) with w = z − u.
    """
    x = operator.data_step(z - u, data, rho)  # (9)
    z = denoise(x + u)  # (10)
    u = u + eta * (x - z)  # (11)
    return x, z, u
