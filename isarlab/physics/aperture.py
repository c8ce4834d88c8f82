"""The common measurement: a masked Fourier transform."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self, TypeGuard

import torch
from torch import Tensor

from isarlab.errors import InputError, require_choice, require_integer
from isarlab.physics.aliasing import AliasGroups, find_gap_axes
from isarlab.physics.operator import Operator
from isarlab.signal import fourier
from isarlab.signal.phasors import remove_phase

DOMAINS = ("range", "frequency")
MAX_OVERSAMPLE = 8
# The methods that define A.
_MEASUREMENT_METHODS = ("forward", "adjoint", "apply_mask", "least_norm")
# The methods that hold only while A is a masked Fourier transform.
_CLOSED_FORM_METHODS = (
    "compute_gain",
    "compute_coverage",
    "project",
    "data_step",
    "data_stepper",
    "estimate_noise_floor",
    "to",
)
# By the number of axes: from an image to its samples, and back. Unshifted, for speed.
_TRANSFORMS: dict[int, tuple[Callable[..., Tensor], Callable[..., Tensor]]] = {
    1: (torch.fft.ifft, torch.fft.fft),
    2: (torch.fft.ifft2, torch.fft.fft2),
}


@dataclass(frozen=True)
class DataStep:
    """The affine map w ↦ FFT(offset + weights · IFFT(w)), along the last `axis_count` axes."""

    offset: Tensor
    weights: Tensor
    axis_count: int

    def __call__(self, image: Tensor) -> Tensor:
        to_samples, to_image = _TRANSFORMS[self.axis_count]
        return to_image(torch.addcmul(self.offset, to_samples(image, norm="forward"), self.weights))


@dataclass(frozen=True, eq=False)
class Aperture(Operator):
    """The mask of received samples and the grid of the image: y = A x.

        A x = mask · exp(j·phase) · (expand_range ∘ expand_doppler)(x)

    A scatterer of value `a` gives the same echo on every grid, so A Aᴴ = oversample² · I on the
    received samples. Echoes are (batch, range, pulses), images (batch, *image_shape).

    Attributes:
        mask: bool, (batch or 1, range or 1, pulses or 1); true where a sample was received.
        shape: (range, pulses) of the complete echo.
        domain: whether axis 0 of the echo is "range" or "frequency".
        oversample: pixels per resolution cell, along both axes of the image.
        phase: radians per pulse, (batch or 1, pulses), if the pulses carry a known error.
        aliased_axes: the axes of the image batch along which the gaps spread a scatterer; None if
            that differs between items. It is derived from `mask`.
        is_fourier: false in a subclass that changes the measurement. That subclass inherits
            `Operator`'s general methods instead of the closed forms.
    """

    mask: Tensor
    shape: tuple[int, int]
    domain: str = "range"
    oversample: int = 1
    phase: Tensor | None = None
    aliased_axes: tuple[int, ...] | None = field(init=False, default=(2,))

    is_fourier: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        names = {*_MEASUREMENT_METHODS, *_CLOSED_FORM_METHODS}
        inherited = {name for name in names if getattr(cls, name) is getattr(Aperture, name)}
        cls.is_fourier = inherited == names
        if not cls.is_fourier:
            for name in inherited.intersection(_CLOSED_FORM_METHODS):
                setattr(cls, name, getattr(Operator, name))

    def __post_init__(self) -> None:
        require_choice("domain", self.domain, DOMAINS)
        require_integer("oversample", self.oversample, maximum=MAX_OVERSAMPLE)
        mask = self.mask
        if (
            mask.dtype != torch.bool
            or mask.ndim != 3
            or any(
                n not in (1, length) for n, length in zip(mask.shape[1:], self.shape, strict=True)
            )
        ):
            raise InputError(
                f"mask: expected torch.bool with shape (batch, {self.shape[0]} or 1, "
                f"{self.shape[1]} or 1), got {mask.dtype} with shape {tuple(mask.shape)}"
            )
        if mask.shape[1] > 1:
            gap_axes = set(map(tuple, find_gap_axes(mask).tolist()))
            if not any(has_frequency_gaps for has_frequency_gaps, _ in gap_axes):
                mask = mask[:, :1]
            elif len(gap_axes) > 1:
                object.__setattr__(self, "aliased_axes", None)
            else:
                ((_, has_pulse_gaps),) = gap_axes
                object.__setattr__(self, "aliased_axes", (1, 2) if has_pulse_gaps else (1,))
        if mask.shape[1] > 1 and self.domain == "range":
            raise InputError(
                'domain="range" is not allowed: a mask with gaps along axis 0 of the echo needs '
                'domain="frequency"'
            )
        object.__setattr__(self, "mask", mask.expand(-1, -1, self.shape[1]).clone())

    @property
    def image_shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.shape[0] * self.oversample, self.shape[1] * self.oversample

    @property
    def separates_range_cells(self) -> bool:
        """True if each row of the image is measured independently."""
        return self.mask.shape[1] == 1 and self.oversample == 1

    @property
    def separates_doppler_cells(self) -> bool:
        """True if only frequencies are missing, so that each column is measured independently."""
        return self.aliased_axes == (1,) and self.oversample == 1

    @cached_property
    def ratio(self) -> Tensor:
        """The fraction of samples received, (batch or 1, 1, 1)."""
        return self.mask.float().mean(dim=(1, 2), keepdim=True)

    def compute_gain(self, like: Tensor) -> Tensor | float:
        return self.oversample**2

    def compute_coverage(self, like: Tensor) -> Tensor:
        """Return the received samples per pixel, which is the gain of A⁺A on a scatterer."""
        return self.ratio.to(like.real.dtype) / self.oversample**2

    def estimate_noise_floor(self, powers: Tensor) -> Tensor:
        groups = self.make_alias_groups()
        return groups.estimate_noise_floor(groups.compute_mean(powers))

    def make_alias_groups(self) -> AliasGroups:
        """Return the groups of pixels that the mask aliases onto each other."""
        return AliasGroups(self.mask, self.ratio, self.image_shape, self.aliased_axes)

    @property
    def received_pulses(self) -> Tensor:
        """True for the pulses with any received sample, (batch or 1, pulses)."""
        return self.mask.any(dim=1)

    def to_profiles(self, echo: Tensor) -> Tensor:
        """Convert a (…, range, pulses) `echo` from this aperture's domain to range profiles."""
        return echo if self.domain == "range" else fourier.compress_range(echo)

    def to_spectrum(self, echo: Tensor) -> Tensor:
        """Convert a (…, range, pulses) `echo` from this aperture's domain to frequency samples."""
        return echo if self.domain == "frequency" else fourier.expand_range(echo)

    def from_spectrum(self, spectrum: Tensor) -> Tensor:
        """Convert (…, frequencies, pulses) samples to an echo in this aperture's domain."""
        return spectrum if self.domain == "frequency" else fourier.compress_range(spectrum)

    def apply_mask(self, echo: Tensor) -> Tensor:
        """Return `echo` with zeros at the missing samples, even where it holds NaN."""
        return torch.where(self.mask, echo, 0)

    def forward(self, image: Tensor) -> Tensor:
        """Return A x, the zero-filled echo of `image`."""
        echo = fourier.expand_doppler(image, self.oversample)
        if self.domain == "frequency" or self.oversample > 1:
            echo = fourier.expand_range(echo, self.oversample)
            if self.domain == "range":
                echo = fourier.compress_range(echo)
        if self.phase is not None:
            echo = remove_phase(echo, -self.phase)
        return self.apply_mask(echo)

    def adjoint(self, echo: Tensor) -> Tensor:
        """Return Aᴴ y, the range-Doppler image of the zero-filled echo."""
        echo = self.apply_mask(echo)
        if self.phase is not None:
            echo = remove_phase(echo, self.phase)
        if self.domain == "frequency" or self.oversample > 1:
            if self.domain == "range":
                echo = fourier.expand_range(echo)
            echo = fourier.compress_range(echo, self.oversample)
        return fourier.compress_doppler(echo, self.oversample)

    def project(self, image: Tensor) -> Tensor:
        """Return A⁺ A x, the measured component of `image`.

        This is a circular convolution, so the shifts and the pulse phases cancel.
        """
        to_samples, to_image = _TRANSFORMS[self._fft_axis_count]
        return to_image(to_samples(image, norm="forward").mul_(self._get_passband(image)))

    def data_step(self, image: Tensor, least_norm: Tensor, rho: Tensor | float) -> Tensor:
        """Return argmin ‖A x − y‖² / oversample² + ρ ‖x − w‖² = w − (A⁺A w − A⁺y) / (1 + ρ).

        `image` is w. `least_norm` is A⁺y, which an iteration computes only once.
        """
        step = 1 / (1 + rho)
        residual = least_norm - self.project(image)
        if isinstance(step, Tensor):
            return torch.addcmul(image, residual, step)
        return torch.add(image, residual, alpha=step)

    def data_stepper(self, least_norm: Tensor, rho: float) -> DataStep:
        """Return `data_step` as a function of w alone, with one pass between its two FFTs."""
        to_samples, _ = _TRANSFORMS[self._fft_axis_count]
        passband = self._get_passband(least_norm) / (1 + rho)
        offset = to_samples(least_norm, norm="forward") * passband
        fft_size = least_norm.shape[2] if self.separates_range_cells else passband[0].numel()
        return DataStep(offset, 1 / fft_size - passband, self._fft_axis_count)

    def select(self, items: Tensor) -> "Aperture":
        """Return the aperture of the batch items at the indices `items`."""

        def select_items(values: Tensor) -> Tensor:
            return values if len(values) == 1 else values[items]

        if len(self.mask) == 1 and self.phase is None:
            return self
        phase = None if self.phase is None else select_items(self.phase)
        return replace(self, mask=select_items(self.mask), phase=phase)

    def to(self, device: torch.device | str) -> Self:
        phase = None if self.phase is None else self.phase.to(device)
        return replace(self, mask=self.mask.to(device), phase=phase)

    @property
    def _fft_axis_count(self) -> int:
        return 1 if self.separates_range_cells else 2

    def _get_passband(self, like: Tensor) -> Tensor:
        """Return the transfer function of `project` over the FFT's size, in the dtype of `like`."""
        if like.dtype not in self._passbands:
            passband, fft_size = self.mask, self.shape[1]
            if not self.separates_range_cells:
                passband = passband.new_zeros(len(passband), *self.image_shape)
                passband[:, : self.shape[0], : self.shape[1]] = self.mask
                # Range and Doppler transform with opposite signs; mirroring the frequencies
                # lets one 2-D transform serve both.
                passband, fft_size = passband.flip(1).roll(1, 1), passband[0].numel()
            self._passbands[like.dtype] = passband.to(like.dtype) / fft_size
        return self._passbands[like.dtype]

    @cached_property
    def _passbands(self) -> dict[torch.dtype, Tensor]:
        return {}


def transpose_aperture(aperture: Aperture) -> Aperture:
    """Return the aperture that measures the `conjugate_transpose` of the image.

    It has the default `oversample` and `phase`, and is in the frequency domain.
    """
    return Aperture(aperture.mask.mT, aperture.shape[::-1], "frequency")


def is_aperture(operator: Operator) -> TypeGuard[Aperture]:
    """Return whether `operator` is an `Aperture` whose closed forms hold."""
    return isinstance(operator, Aperture) and operator.is_fourier


def require_aperture(operator: Operator, caller: str) -> Aperture:
    """Return `operator` if `is_aperture`, or raise an `InputError` that names `caller`."""
    if not is_aperture(operator):
        raise InputError(
            f"{caller} needs an unmodified isarlab.Aperture, not a {type(operator).__name__}: "
            "fista, admm, adn and adndeq take any operator"
        )
    return operator
