"""Alignment of an image with its label before scoring.

Under an unknown phase on each pulse, the image's constant phase and Doppler shift are unobservable.
No method can recover them, so the scores must not depend on them.
"""

from dataclasses import replace

import torch
from torch import Tensor

from isarlab.data.samples import Batch
from isarlab.models.estimate import Estimate
from isarlab.physics.aperture import is_aperture
from isarlab.signal.convolution import convolve_circularly, correlate_circularly
from isarlab.signal.fourier import compress_doppler, compress_doppler_unshifted, expand_doppler
from isarlab.signal.phasors import fit_phase_ramp, make_phasor, remove_phase
from isarlab.signal.power import compute_power

PLAIN = "plain"
"""Score the image as it is."""
ALIGNED = "aligned"
"""Score it after fitting its constant phase and its fractional Doppler shift to the label."""
MAGNITUDE_ALIGNED = "magnitude_aligned"
"""Score it after fitting a shift by whole Doppler pixels, for an image that has no phase."""
# Candidate shifts per Doppler pixel.
_SHIFTS_PER_PIXEL = 32


def choose_scoring(phase_error: object, autofocus: object, align: bool) -> str:
    """Return `ALIGNED` if any of `data.phase_error`, `autofocus` and `test.align` is set, and
    otherwise `PLAIN`. The choice never depends on the model."""
    return ALIGNED if phase_error or autofocus or align else PLAIN


def align_image(image: Tensor, label: Tensor, scoring: str) -> Tensor:
    """Return `image` aligned with `label` as `scoring`, one of this module's constants, specifies.

    Both tensors are complex, (batch, range, Doppler).
    """
    if scoring == MAGNITUDE_ALIGNED:
        return _align_magnitude(image, label)
    if scoring == ALIGNED:
        return _shift_image(image, _fit_ramp(image, label))
    return image


def align_estimate(estimate: Estimate, batch: Batch) -> tuple[Estimate, Batch]:
    """Return copies of `estimate` and `batch` with the phase and shift that fit `batch.label`.

    The image, `std`, `stages` and an aperture's echo are all transformed, so that a metric can
    relate them. An array whose shape differs from the image's, such as a coarser stage, is not.
    """
    ramp, std, shape = _fit_ramp(estimate.image, batch.label), estimate.std, estimate.image.shape
    aligned = replace(
        estimate,
        image=_shift_image(estimate.image, ramp),
        std=std if std is None or std.shape != shape else _shift_std(std, ramp),
        stages=[
            _shift_image(stage, ramp) if stage.shape == shape else stage
            for stage in estimate.stages
        ],
    )
    if is_aperture(batch.operator):
        # An oversampled image's slow time continues past the echo's last pulse.
        batch = replace(batch, echo=remove_phase(batch.echo, -ramp[:, : batch.echo.shape[2]]))
    return aligned, batch


@torch.no_grad()
def _fit_ramp(image: Tensor, label: Tensor) -> Tensor:
    """Return the linear slow-time phase, (batch, Doppler), that minimizes the error to `label`.

    It needs no gradient, since the squared error is stationary in it.
    """
    correlation = (expand_doppler(label) * expand_doppler(image).conj()).sum(dim=1)
    return fit_phase_ramp(correlation, _SHIFTS_PER_PIXEL)


def _shift_image(image: Tensor, ramp: Tensor) -> Tensor:
    return compress_doppler(remove_phase(expand_doppler(image), -ramp))


def _shift_std(std: Tensor, ramp: Tensor) -> Tensor:
    """Propagate independent errors through `_shift_image`.

    The shift convolves each row with a kernel, and the variance with its squared magnitude.
    """
    # In float32, the FFT's rounding error would exceed the variance of a weak pixel.
    weights = compute_power(compress_doppler_unshifted(make_phasor(ramp.double()))) / ramp.shape[1]
    variance = convolve_circularly(std.double().square(), weights[:, None])
    return variance.clamp_min(torch.finfo(variance.dtype).tiny).sqrt().to(std.dtype)


def _align_magnitude(image: Tensor, label: Tensor) -> Tensor:
    """Shift by whole Doppler pixels, since a fractional shift would need the phase."""
    shifts = correlate_circularly(label.abs(), image.abs()).sum(dim=1).argmax(dim=1).tolist()
    return torch.stack(
        [item.roll(shift, dims=1) for item, shift in zip(image, shifts, strict=True)]
    )
