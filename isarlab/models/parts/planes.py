"""Two representations of a complex image, in which a CNN with one real channel can denoise it."""

from collections.abc import Callable

import torch
from torch import Tensor

from isarlab.signal.fourier import convert_from_fine_grid, convert_to_fine_grid
from isarlab.signal.power import compute_power

# Power added before the logarithm, in the network's units, where the interference is about 1.
_MIN_POWER = 0.003
# The exponent of the row's floor in τ. At 0, τ would ignore how occupied a range cell is, which
# costs 0.3 dB on simulated scenes. At 1, it would ignore how noisy the echo is.
_ROW_EXPONENT = 0.6
# τ for a row whose floor is 1, in the network's units of power.
_KNEE_POWER = 0.3
# The value of L at which the gain is ½ while the CNN's output is zero.
_INITIAL_THRESHOLD = 1.5


def split_planes(image: Tensor) -> Tensor:
    """Convert a complex (batch, rows, columns) image to real (2 · batch, 1, rows, columns).

    This is ADnDEQ's (26), which stacks Re on Im. Here they are separate items of the batch, so that
    no kernel spans the boundary between them.
    """
    return torch.cat([image.real, image.imag])[:, None]


def merge_planes(planes: Tensor) -> Tensor:
    """Invert `split_planes`."""
    return torch.complex(*planes[:, 0].chunk(2))


class Parts:
    """ADnDEQ's (22): v − CNN(v), for Re v and Im v separately. `planes` is the CNN's input."""

    def __init__(self, image: Tensor) -> None:
        self.image, self.planes = image, split_planes(image)

    def denoise_with(self, network: Callable[[Tensor], Tensor]) -> Tensor:
        """Return the denoised image. `network` maps `planes` to a tensor of the same shape."""
        return self.image - merge_planes(network(self.planes))


class Modulus:
    """v · sigmoid(L − CNN(L) − 1.5), with L = ½ log(1 + |v|² / τ) and τ from the row's floor.

    Re v alone says little about a pixel's power. v lies on a Doppler grid twice as fine, where |v|
    also shows a scatterer's position between two cells. `planes` is L, which has as many pixels as
    the planes of `Parts`.
    """

    def __init__(self, image: Tensor) -> None:
        self.pulse_count, self.fine_image = image.shape[-1], convert_to_fine_grid(image)
        powers = 2 * compute_power(self.fine_image)
        # The floor is a geometric mean, which the scatterers hardly affect.
        log_floor = (powers + _MIN_POWER).log().mean(dim=-1, keepdim=True)
        inverse_tau = (-_ROW_EXPONENT * log_floor).exp() / _KNEE_POWER
        self.planes = (powers * inverse_tau).log1p()[:, None] / 2

    def denoise_with(self, network: Callable[[Tensor], Tensor]) -> Tensor:
        """Return the denoised image. `network` maps `planes` to a tensor of the same shape."""
        gain = torch.sigmoid(self.planes - network(self.planes) - _INITIAL_THRESHOLD)
        return convert_from_fine_grid(self.fine_image * gain[:, 0], self.pulse_count)


REPRESENTATIONS: dict[str, type[Parts | Modulus]] = {"parts": Parts, "modulus": Modulus}
