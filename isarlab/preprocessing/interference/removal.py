"""Removal of jammed pulses and frequencies from the aperture."""

from dataclasses import replace

import torch

from isarlab.preprocessing.interference.detection import detect_interference
from isarlab.preprocessing.state import EchoState


def remove_interference(state: EchoState) -> EchoState:
    """`state` with its jammed pulses and frequencies marked as missing.

    A line that is jammed in one channel is removed from all. The echo is converted to frequency
    samples if a frequency is removed.
    """
    echo, aperture = state.echo, state.aperture
    indices = torch.arange(len(echo), device=echo.device)[:, None]
    detections = [
        detect_interference(item, aperture.select(index))
        for item, index in zip(echo, indices, strict=True)
    ]
    pulses, frequencies = (torch.stack(flags) for flags in zip(*detections, strict=True))
    if not (pulses.any() or frequencies.any()):
        return state
    if state.has_channels:
        pulses = pulses.any(dim=0).expand(pulses.shape)
        frequencies = frequencies.any(dim=0).expand(frequencies.shape)
    domain, mask = aperture.domain, aperture.mask & ~pulses[:, None]
    if frequencies.any():
        echo, domain = aperture.to_spectrum(echo), "frequency"
        mask = mask & ~frequencies[..., None]
    aperture = replace(aperture, mask=mask, domain=domain)
    return replace(
        state,
        echo=aperture.apply_mask(echo),
        aperture=aperture,
        jammed_pulses=pulses,
        jammed_frequencies=frequencies,
        applied=(*state.applied, "interference"),
    )
