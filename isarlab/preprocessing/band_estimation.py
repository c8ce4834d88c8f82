"""The order and the sample rate of a recording's frequency samples, as a step on its state."""

from dataclasses import astuple, replace

import torch

from isarlab.physics.band import Band
from isarlab.physics.radar import UnscaledRadar
from isarlab.preprocessing.state import EchoState


def estimate_band(state: EchoState) -> EchoState:
    """`state` with the `band` of its first item, and with any sample rate that this shows in its
    `radar`. A state that has a band is returned as it is, so each stage that needs one calls this.

    The bandwidth spans the caller's frequency samples, however they are tapered. Range profiles
    that do not show their sample rate get an `UnscaledRadar`.
    """
    if state.band is not None:
        return state
    spectrum, mask = state.aperture.to_spectrum(state.echo[:1])[0], state.aperture.mask[0]
    if state.is_range_sampled and state.jammed_frequencies[0].any():
        # A removed frequency would look like an empty one, so its neighbor replaces it.
        clean_rows = (~state.jammed_frequencies[0]).nonzero()[:, 0]
        nearest = torch.searchsorted(clean_rows, torch.arange(len(mask), device=mask.device))
        rows = clean_rows[nearest.clamp_max(len(clean_rows) - 1)]
        spectrum, mask = spectrum[rows], mask[rows]
    radar = state.radar
    band = Band.from_spectrum(spectrum, mask, state.specified_band_order, radar)
    band = band.apply_sample_rate(radar)
    if radar is not None and band.has_sharp_edges:
        radar = replace(radar, sample_rate_hz=radar.bandwidth_hz / band.filled_fraction)
    elif radar is not None and state.is_range_sampled and not band.is_scale_known:
        radar = UnscaledRadar(*astuple(radar))
    return replace(state, band=band, radar=radar)
