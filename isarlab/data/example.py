"""An example recording with its ground truth, which `isarlab simulate` writes."""

from typing import Any

import numpy as np
import torch

from isarlab.data.scene import Size, parse_size
from isarlab.errors import require_integer, require_number
from isarlab.fast.turntable import FastTurntable
from isarlab.physics.noise import add_noise, compute_noise_power
from isarlab.physics.sampling import draw_mask
from isarlab.signal.fourier import compress_range, compute_band_positions, transform_to_image
from isarlab.signal.phasors import make_phasor
from isarlab.simulation.airframes import PointCloud, draw_airframe
from isarlab.simulation.raw_echo import simulate_raw_echo
from isarlab.simulation.turntable import REFERENCE_SIDE_LENGTH

# The aircraft's length and rotation rate, at `REFERENCE_SIDE_LENGTH`.
_LENGTH_M = 45
_ROTATION_RAD_S = 0.016
_DEFAULT_HEADING_RAD = 0.9
# Standard deviation of the scatterers' log-normal amplitudes.
_AMPLITUDE_STD_DB = 5
# Limits on the arguments, which bound the memory and the time.
_MAX_SCATTERER_COUNT = 100_000
_MAX_SIDE_LENGTH = 2**15
_MAX_SAMPLE_COUNT = 4096**2


def simulate_example_recording(
    size: Size = 256,
    ratio: float = 1,
    pattern: str = "azimuth",
    snr_db: float = 20,
    walk_cells: float = 0,
    phase_error: float = 0,
    seed: int = 0,
    raw: bool = False,
    scatterers: int = 350,
    heading_deg: float | None = None,
) -> dict[str, Any]:
    """Simulate the plan view of an aircraft, with gaps, noise and motion errors.

    Args:
        size: a number or [range cells, pulses].
        ratio, pattern: of the mask, as for `draw_mask`.
        snr_db: mean power of the complete echo over the noise power per sample.
        walk_cells: the range shift between the first and the last pulse, in range cells.
        phase_error: half-width in radians of a uniform random phase on each pulse.
        raw: whether `echo` holds a rising chirp's baseband samples instead of range profiles.
        scatterers: the number of point scatterers.
        heading_deg: the aircraft's rotation about the vertical axis; None means about 52°.

    Returns:
        The radar's fields that are set, and these NumPy arrays and numbers:
        - `echo`: complex (range or fast time, pulses), with zeros in the gaps.
        - `mask`: bool (pulses,), true where a pulse was received.
        - `true_image`: the range-Doppler image without gaps, noise or motion errors.
        - `true_scatterers`: (scatterers, 4): range and cross-range in meters, the peak magnitude
          in that image, and the phase in radians.
        - `true_shift`, `true_phase`: (pulses,), the motion errors in range cells and in radians.
        - `turn_rad`: the total rotation angle.
    """
    require_number("ratio", ratio, maximum=1, exclude_minimum=True)
    require_number("snr_db", snr_db, minimum=-100, maximum=300)
    require_number("walk_cells", walk_cells, minimum=-1e5, maximum=1e5)
    require_number("phase_error", phase_error)
    require_integer("seed", seed, minimum=0)
    require_integer("scatterers", scatterers, maximum=_MAX_SCATTERER_COUNT)
    require_number("heading_deg", heading_deg or 0, minimum=-360, maximum=360)
    cell_count, pulse_count = shape = parse_size(size, _MAX_SIDE_LENGTH)
    require_integer("the number of samples", cell_count * pulse_count, maximum=_MAX_SAMPLE_COUNT)

    rng = np.random.default_rng(seed)
    rotation_rad_s = _ROTATION_RAD_S * REFERENCE_SIDE_LENGTH / pulse_count
    turntable = FastTurntable(rotation_rad_s=rotation_rad_s, shape=shape)
    heading_rad = _DEFAULT_HEADING_RAD if heading_deg is None else np.radians(heading_deg)
    length_m = _LENGTH_M * min(1, min(shape) / REFERENCE_SIDE_LENGTH)
    positions, amplitudes = _draw_scatterers(scatterers, length_m, heading_rad, rng)
    target = torch.from_numpy(positions), torch.from_numpy(amplitudes)
    true_spectrum = turntable.simulate_echo(*target)

    times = torch.linspace(0, 1, pulse_count)
    shift_cells = walk_cells * (times + times.square()) / 2
    phase_rad = torch.from_numpy(rng.uniform(-phase_error, phase_error, pulse_count)).float()
    band = compute_band_positions(cell_count, true_spectrum.device)[0][:, None]
    spectrum = true_spectrum * make_phasor(phase_rad - 2 * torch.pi * band * shift_cells)
    # This noise is drawn under `raw` too; the later draws of a seed depend on that.
    echo = compress_range(add_noise(spectrum, compute_noise_power(spectrum, snr_db), rng))
    radar = turntable.radar
    if raw:
        echo, radar = simulate_raw_echo(turntable, *target, shift_cells)
        echo = echo * make_phasor(phase_rad)
        echo = add_noise(echo, compute_noise_power(echo, snr_db), rng)
    mask = draw_mask(pattern, shape, ratio, rng)[0]
    return {
        "echo": echo.numpy() * mask,
        "mask": mask,
        "true_image": transform_to_image(true_spectrum).numpy(),
        "true_scatterers": np.c_[
            positions[:, 1], positions[:, 0], abs(amplitudes), np.angle(amplitudes)
        ],
        "true_shift": shift_cells.numpy(),
        "true_phase": phase_rad.numpy(),
        "turn_rad": turntable.total_rotation_rad,
        **{name: value for name, value in vars(radar).items() if value is not None},
    }


def _draw_scatterers(
    count: int, length_m: float, heading_rad: float, rng: np.random.Generator
) -> tuple[PointCloud, np.ndarray]:
    """Return (count, 3) positions in meters, and complex amplitudes of median magnitude 0.1."""
    cos, sin = np.cos(heading_rad), np.sin(heading_rad)
    positions = draw_airframe(count, rng) @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]
    magnitudes = 10 ** (rng.normal(0, _AMPLITUDE_STD_DB, count) / 20 - 1)
    return positions * length_m, magnitudes * np.exp(7j * rng.random(count))
