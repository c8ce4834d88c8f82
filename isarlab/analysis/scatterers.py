"""The list of a recording's scattering centers."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from isarlab.analysis.diagnostics import has_target, measure_band, restore_single_state
from isarlab.errors import InputError, require_number
from isarlab.fast.precision import use_single_precision
from isarlab.imaging import Result
from isarlab.motion.keystone import fit_keystone
from isarlab.motion.pipeline import MIN_MOTION_SIDE
from isarlab.motion.quadratic_phase import fit_quadratic_phase
from isarlab.physics.band import Band
from isarlab.physics.gaps import GapStructure
from isarlab.preprocessing.pulse_compression import CompressedRadar
from isarlab.scatterers.extraction import ScattererExtractor
from isarlab.scatterers.fit import Fit
from isarlab.scatterers.initial_motion import convert_to_motion, select_initial_fit
from isarlab.scatterers.model import (
    CURVATURE,
    FADING_ORDER,
    FIRST_FADING,
    SLOPE,
    compute_envelopes,
    compute_fading_basis,
)
from isarlab.scatterers.noise import compute_unexplained_fraction
from isarlab.scatterers.residual_image import ResidualImage
from isarlab.scatterers.samples import count_modeled_cells, prepare_samples
from isarlab.scatterers.uncertainty import compute_total_errors
from isarlab.signal.fourier import compress_range, expand_range
from isarlab.signal.power import compute_power

Column = NDArray[np.float64]
Table = dict[str, Column]
_DEFAULT_DYNAMIC_RANGE_DB = 40
# The search goes this far below the listed centers, since a close neighbor absorbs most of a
# center's echo until that center is found.
_SEARCH_MARGIN_DB = 10
_REFERENCE_MARGIN_DB = 6  # by which a calibration target must exceed every other scatterer
_MAX_REFERENCE_STD_DB = 0.25  # the error of a level 25 dB above the noise
_DB_PER_NEPER = 20 / math.log(10)
_FADING_COLUMNS = [f"fading_{order}_db" for order in range(1, FADING_ORDER + 1)]


def find_scatterers(
    result: Result,
    dynamic_range_db: float = _DEFAULT_DYNAMIC_RANGE_DB,
    *,
    calibration_db: float | None = None,
) -> Table:
    """Columns that describe each scattering center, strongest first; docs/measuring.md lists them.

    The centers are fitted off the grid to the received samples, whichever model made the image.

    Args:
        calibration_db: from `calibrate`; it adds the column `rcs_dbsm`.
    """
    require_number("dynamic_range_db", dynamic_range_db, maximum=200, exclude_minimum=True)
    if calibration_db is not None:
        require_number("calibration_db", calibration_db, minimum=-1000, maximum=1000)
    if result.image.ndim != 2:
        raise InputError("scatterers are listed for one image at a time, not a stack")
    # Resampling blurs what the fit models exactly.
    table = fit_scatterers(result.unresampled or result, dynamic_range_db)
    if calibration_db is not None:
        table["rcs_dbsm"] = table["signal_db"] + calibration_db
    return table


@use_single_precision()
@torch.no_grad()
def fit_scatterers(result: Result, dynamic_range_db: float) -> Table:
    """The table of `find_scatterers`, fitted to `result.echo` even if that has been resampled."""
    max_range_db = get_max_dynamic_range_db(result)
    state = restore_single_state(result)
    spectrum, mask = state.aperture.to_spectrum(state.echo)[0], state.aperture.mask[0]
    band = measure_band(result)
    samples = prepare_samples(spectrum, mask, band, result.ungated_cell_count)
    if has_target(result):
        depth_db = max(dynamic_range_db, _DEFAULT_DYNAMIC_RANGE_DB) + _SEARCH_MARGIN_DB
        depth_db = min(depth_db, max_range_db)
        extractor = ScattererExtractor(GapStructure.from_mask(mask), state.is_compensated, depth_db)
        fit = select_initial_fit(*samples, _list_motions(spectrum, band, result))
        fit, image = extractor.extract_centers(fit)
    else:
        fit = select_initial_fit(*samples, [convert_to_motion(0)])
        image = ResidualImage(fit)
    table = _build_table(fit, image, band, result, float(state.scale))
    listed_count = (table["level_db"] >= -min(dynamic_range_db, max_range_db)).sum()
    order = np.argsort(-table["level_db"])[:listed_count]
    return {name: values[order] for name, values in table.items()}


def get_max_dynamic_range_db(result: Result) -> float:
    """The depth in dB under the strongest scatterer beyond which a peak may be a sidelobe of pulse
    compression; infinite unless the recording was raw chirps."""
    return result.radar.dynamic_range_db if isinstance(result.radar, CompressedRadar) else math.inf


def calibrate(reference: Result, rcs_dbsm: float) -> float:
    """What to add to `signal_db` for dBsm, from the image of a sphere or a reflector of known RCS.

    The reference must be recorded at the target's range, with the same settings and domain.
    """
    require_number("rcs_dbsm", rcs_dbsm, minimum=-200, maximum=200)
    table = find_scatterers(reference, _REFERENCE_MARGIN_DB)
    if len(table["signal_db"]) != 1 or table["level_std_db"][0] > _MAX_REFERENCE_STD_DB:
        raise InputError(
            f"the reference must hold one scatterer, {_REFERENCE_MARGIN_DB} dB above any other and "
            "25 dB above the noise"
        )
    return rcs_dbsm - float(table["signal_db"][0])


def echo_of(scatterers: Table, result: Result) -> NDArray[np.complex128]:
    """Every sample of the echo that the listed scatterers alone give, in the form of
    `result.echo` before any keystone or manoeuvre."""
    return synthesize_echo(scatterers, result.unresampled or result)


@use_single_precision()
def synthesize_echo(scatterers: Table, result: Result) -> NDArray[np.complex128]:
    """The complete echo of a table from `fit_scatterers`, with the shape, domain and units of
    `result.echo`."""
    (gate_length, pulse_count), band = result.echo.shape, measure_band(result)
    cell_count = count_modeled_cells(gate_length, result.ungated_cell_count)
    oversample, in_band = result.image.shape[0] // gate_length, band.get_signal_slice(cell_count)
    ranges = (scatterers["row"] - oversample * gate_length // 2) / oversample
    dopplers = (scatterers["column"] - oversample * pulse_count // 2) / oversample
    phases = scatterers["phase_rad"] - _compute_pixel_phases(
        ranges, dopplers, band, (cell_count, pulse_count)
    )
    times = (np.arange(pulse_count)[:, None] - pulse_count // 2) / pulse_count
    phases = phases + math.tau * dopplers * times + 4 * scatterers["chirp_rad"] * times**2
    zeros = np.zeros_like(ranges)
    fading = np.stack([scatterers.get(name, zeros) for name in _FADING_COLUMNS], axis=1)
    basis = compute_fading_basis(torch.from_numpy(times[:, 0]))
    envelopes = compute_envelopes(basis, torch.from_numpy(fading / _DB_PER_NEPER)).numpy()
    is_received = torch.as_tensor(result.mask).any(dim=0).cpu().numpy()
    envelopes /= envelopes[is_received].mean(axis=0)
    exponents = scatterers.get("slope_db", zeros) / _DB_PER_NEPER
    exponents = exponents - 1j * math.tau * (ranges + scatterers["walk_cells"] * times)
    # Each frequency's terms are those of the one before, times a constant factor.
    terms = envelopes * np.exp(
        1j * phases + (in_band.start - cell_count // 2) / cell_count * exponents
    )
    amplitudes = (
        scatterers["amplitude"] * (cell_count / pulse_count) ** 0.5 / (in_band.stop - in_band.start)
    )
    spectrum, step = np.zeros((cell_count, pulse_count), complex), np.exp(exponents / cell_count)
    for row in spectrum[in_band]:
        row[:] = terms @ amplitudes
        terms *= step
    profiles = compress_range(band.from_rising_order(torch.from_numpy(spectrum)))
    profiles = profiles[cell_count // 2 - gate_length // 2 :][:gate_length]
    return (expand_range(profiles) if result.domain == "frequency" else profiles).numpy()


def _compute_pixel_phases(
    ranges: Column, dopplers: Column, band: Band, shape: tuple[int, int]
) -> Column:
    """The phase of each center's pixel less that of its amplitude, in radians. A pixel refers to
    the first sample, and an amplitude to the middle one."""
    lowest, earliest = (length // 2 / length for length in shape)
    return math.tau * ((ranges * lowest if band.order == "rising" else 0) - dopplers * earliest)


def _list_motions(spectrum: Tensor, band: Band, result: Result) -> list[Tensor]:
    """Candidates for the initial motion: the one that the radar and the rotation angle imply, no
    motion, and the two that give the sharpest images."""
    motions = [convert_to_motion(0)]
    if result.radar is not None and "polar" not in result.applied:
        bandwidth = result.radar.span_hz / result.radar.carrier_hz
        motions.insert(0, expected := convert_to_motion(bandwidth))
        if math.isfinite(angle := float(result.turn_rad)):  # type: ignore[arg-type]
            expected[CURVATURE] = angle**2 / (2 * bandwidth)
    if min(spectrum.shape) >= MIN_MOTION_SIDE:
        keystone = fit_keystone(spectrum, result.radar, Band(band.order, is_order_known=True))
        profiles = compress_range(keystone(spectrum))
        motions += [
            convert_to_motion(keystone.fractional_bandwidth, fit_quadratic_phase(profiles, warp=w))
            for w in (False, True)
        ]
    return motions


def _build_table(fit: Fit, image: ResidualImage, band: Band, result: Result, scale: float) -> Table:
    """One row for each center inside the range gate. `scale` converts to the caller's units."""
    centers, (cell_count, pulse_count) = fit.centers, fit.grid.shape
    gate_length, unexplained_fraction = result.echo.shape[0], compute_unexplained_fraction(fit)
    is_listed = (
        centers.positions[:, 0].abs() <= gate_length / 2
        if cell_count > gate_length
        else slice(None)
    )

    def convert_column(values: Tensor) -> Column:
        return values[..., is_listed].cpu().double().numpy()

    ranges, dopplers = convert_column(centers.positions.T)
    level_errors, *errors_in_cells = convert_column(
        compute_total_errors(fit, image, unexplained_fraction)
    )
    oversample = result.image.shape[0] // gate_length
    table = {
        "row": oversample * ranges + oversample * gate_length // 2,
        "column": oversample * dopplers + oversample * pulse_count // 2,
    }
    errors = {f"{axis}_std": oversample * e for axis, e in zip(table, errors_in_cells, strict=True)}
    for name, axis in (("range_m", "row"), ("cross_range_m", "column"), ("doppler_hz", "column")):
        ticks = getattr(result, name)
        if ticks is not None and len(ticks) > 1 and np.isfinite(float(ticks[0])):
            step = float(ticks[1] - ticks[0])
            table[name] = float(ticks[0]) + step * table[axis]
            errors["_std_".join(name.rsplit("_", 1))] = abs(step) * errors[f"{axis}_std"]
    if "cross_range_m" in table and result.turn_std_rad is not None:
        scale_error = table["cross_range_m"] * float(result.turn_std_rad / result.turn_rad)  # type: ignore[operator]
        errors["cross_range_std_m"] = np.hypot(errors["cross_range_std_m"], scale_error)
    moduli, in_band = convert_column(centers.amplitudes.abs()), band.get_signal_slice(cell_count)
    phases = convert_column(centers.amplitudes.angle())
    phases = phases + _compute_pixel_phases(ranges, dopplers, band, fit.grid.shape)
    peaks = moduli * scale * (in_band.stop - in_band.start) * (pulse_count / cell_count) ** 0.5
    energies = compute_power(centers.amplitudes) * fit.gram_matrix.diagonal().real
    cycles, walks = map(
        convert_column, centers.compute_histories(centers.motion.new_tensor([-0.5, 0.5]))
    )
    attributes_db = _DB_PER_NEPER * convert_column(centers.parameters.T)
    return table | {
        "level_db": 20 * np.log10(moduli / moduli.max(initial=1e-300)),
        "amplitude": peaks,
        "phase_rad": (phases + np.pi) % math.tau - np.pi,
        "signal_db": 20 * np.log10(peaks / result.gain),
        "snr_db": 10 * np.log10(convert_column(energies / image.get_row_noise(centers.positions))),
        **errors,
        "level_std_db": _DB_PER_NEPER * level_errors,
        "walk_cells": walks[1] - walks[0],
        "chirp_rad": np.pi * (cycles[0] + cycles[1]),
        "slope_db": attributes_db[SLOPE],
        **dict(zip(_FADING_COLUMNS, attributes_db[FIRST_FADING:], strict=True)),
        "unexplained_fraction": np.full_like(moduli, unexplained_fraction),
    }
