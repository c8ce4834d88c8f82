"""Range-Doppler imaging."""

import torch
from torch import Tensor, nn

from isarlab.errors import require_choice
from isarlab.models.estimate import Estimate
from isarlab.models.registry import register_model
from isarlab.physics.aperture import require_aperture
from isarlab.physics.band import WINDOWS, Band
from isarlab.physics.operator import Operator


@register_model("rd")
class RangeDoppler(nn.Module):
    """Aᴴ y: the Fourier transform of the echo, with zeros for the missing samples.

    `window` tapers both axes, and keeps the peak of a scatterer that lies on the grid.
    """

    def __init__(self, window: str | None = None) -> None:
        super().__init__()
        require_choice("window", window, (*WINDOWS, None))
        self.window = window

    def forward(self, echo: Tensor, operator: Operator) -> Estimate:
        if self.window is None:
            return Estimate(operator.adjoint(echo))
        aperture = require_aperture(operator, "a window")
        spectra = aperture.to_spectrum(aperture.apply_mask(echo))
        windowed = [
            Band.from_spectrum(spectrum, mask).apply_window(spectrum, self.window)
            for spectrum, mask in zip(spectra, aperture.mask.expand(echo.shape), strict=True)
        ]
        return Estimate(aperture.adjoint(aperture.from_spectrum(torch.stack(windowed))))
