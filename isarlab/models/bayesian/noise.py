"""The noise power that a user is told: the model's own figure where it can be believed.

That figure is what the image leaves of the echo. In a crowded or a very clean scene, most of that
is faint scatterers and sidelobes which the model has missed.
"""

import math

import torch
from torch import Tensor

from isarlab.physics.aperture import Aperture, transpose_aperture
from isarlab.physics.band import Band, estimate_receiver_taper
from isarlab.signal.blocks import LARGE_SAMPLE_COUNT
from isarlab.signal.fourier import compress_range, conjugate_transpose, expand_doppler, expand_range
from isarlab.signal.power import compute_energy, compute_power

# All chosen on simulated aircraft, points and terrain at 0 to 60 dB.
# Pixels just above the noise, for each received sample. Where many are, many more lie just under.
_FAINT, _MOST_FAINT, _FEW_FAINT = (1, 10), 0.36, 0.03
# Under this share of the echo's power, sidelobes alone can pass for noise.
_CLEAN = 10 ** (-24 / 10)
# Quiet cells must be so many, and lie within so many standard deviations of each other.
_LEAST_QUIET, _QUIET_SHARE, _CHANCE = 10, 0.15, 2.5
# They may read so many times the model's figure, unless that has collapsed to this share.
_MOST_EXCESS, _COLLAPSED = 2, 1e-5
_BLACKMAN_HARRIS = (0.35875, 0.48829, 0.14128, 0.01168)


def stated_noise(image: Tensor, noise: Tensor, data: Tensor, aperture: Aperture) -> Tensor:
    """For a batch in the units of `BayesianModel.normalize_echo`; NaN where it cannot be told."""
    if aperture.separates_doppler_cells:
        return stated_noise(
            conjugate_transpose(image),
            noise,
            conjugate_transpose(data),
            transpose_aperture(aperture),
        )
    ratios = aperture.ratio.flatten().expand(len(image)).tolist()
    masks, by_rows = aperture.received_pulses.expand(len(image), -1), aperture.separates_range_cells
    stated = noise.flatten().tolist()
    for item, (own, ratio) in enumerate(zip(stated, ratios, strict=True)):
        faint = _faint_share(image[item], own / ratio, by_rows) / ratio
        if faint < _MOST_FAINT * ratio**0.5 and own > _CLEAN:
            continue
        quiet = _in_quiet_cells(data[item], masks[item]) if by_rows else math.nan
        # What the image leaves holds the noise, so a far higher level is a crowd of scatterers.
        quiet = quiet if quiet < _MOST_EXCESS * own or own < _COLLAPSED else math.nan
        stated[item] = own if math.isnan(quiet) and faint < _FEW_FAINT else quiet
    return noise.new_tensor(stated).view_as(noise)


def _faint_share(image: Tensor, interference: float, by_rows: bool) -> float:
    """If range cells are apart, the model takes its figure from the quieter ones."""
    levels = compute_power(image[:: 1 + image.numel() // LARGE_SAMPLE_COUNT])
    if by_rows:
        levels = levels[levels.sum(dim=1).argsort()[: (len(levels) + 1) // 2]]
    low, high = (interference * edge for edge in _FAINT)
    return int(((levels > low) & (levels < high)).count_nonzero()) / levels.numel()


def _in_quiet_cells(data: Tensor, received: Tensor) -> float:
    """The power of range cells that hold nothing, once a window has removed the sidelobes. They
    are known by being as even as chance allows."""
    cells = len(data)
    spectrum = expand_range(
        expand_doppler(data)[:, received][:, : max(64, LARGE_SAMPLE_COUNT // cells)]
    )
    band = Band.from_spectrum(spectrum, torch.ones_like(received[None, :1]))
    count = max(_LEAST_QUIET, int(_QUIET_SHARE * cells))
    # Noise that is not white would not keep its level under the window.
    if (
        cells < 2 * count
        or band.filled_fraction < 1
        or estimate_receiver_taper(band.to_rising_order(spectrum)) is not None
    ):
        return math.nan
    found, spread = math.inf, spectrum.shape[1] ** -0.5
    for positions in band.compute_positions(cells, data.device):
        window = torch.stack(
            [size * (math.tau * k * positions).cos() for k, size in enumerate(_BLACKMAN_HARRIS)]
        ).sum(dim=0)
        profiles = compress_range(spectrum * (window / window.square().mean().sqrt())[:, None])
        levels = (compute_energy(profiles) / spectrum.shape[1]).sort().values
        if levels[count - 1] < levels[1] * math.exp(_CHANCE * spread):
            even = levels[levels < levels[count - 1] * math.exp(_CHANCE * spread)]
            found = min(found, float(even.median()))
    return found if math.isfinite(found) else math.nan
