import numpy as np
import pytest
import torch

from isarlab import InputError, load_model, reconstruct
from isarlab.data.build import build_data
from isarlab.solvers.anderson import Anderson


def make_profiles(cell_count, pulse_count, points):
    """Range profiles of (range cell, Doppler cell, amplitude) points."""
    profiles = np.zeros((cell_count, pulse_count), complex)
    for row, doppler, amplitude in points:
        profiles[row] += amplitude * np.exp(
            2j * np.pi * doppler * np.arange(pulse_count) / pulse_count
        )
    return profiles


@pytest.mark.parametrize("name", ["unet", "admmnet", "dnadmmnet", "pin", "adsrnet", "adndeq_paper"])
def test_a_shipped_baseline_beats_range_doppler_by_3_db(name, aircraft, error_db):
    profiles, mask, truth = aircraft
    image = reconstruct(profiles, mask, domain="range", model=name).image
    plain = reconstruct(profiles, mask, domain="range", model="rd").image
    assert error_db(image, truth) < error_db(plain, truth) - 3


@pytest.mark.parametrize("ratio", [0.5, 0.25])
def test_adndeq_keeps_a_point_40_db_under_the_peak(ratio):
    rng = np.random.default_rng(0)
    faint = [(30, 55, 0.01), (90, -20, 0.01j)]
    profiles = make_profiles(128, 256, [(30, 5, 1), (50, -30, 1j), (52, 12, -1), *faint])
    noise = 1e-3 * rng.normal(size=(128, 512)).view(complex)
    image = reconstruct(profiles + noise, rng.random(256) < ratio, domain="range", model="adndeq")
    for row, doppler, _ in faint:
        assert abs(20 * np.log10(abs(image.image[row, 128 + doppler]) / 0.16)) < 3


@pytest.mark.parametrize("name", ["admm", "sl0", "fista"])
def test_a_finer_grid_recovers_tones_between_the_cells(name, error_db):
    profiles = make_profiles(8, 64, [(2, 4.5, 1), (2, -11.5, 0.5j), (5, 20.5, 1)])
    mask = np.random.default_rng(1).random(64) < 0.5
    truth = reconstruct(profiles, domain="range", model="rd").image
    plain, fine = (
        reconstruct(profiles, mask, domain="range", model=load_model(name, fineness=k)).image
        for k in (1, 2)
    )
    assert error_db(fine, truth) < min(-20, error_db(plain, truth) - 8)


def test_the_shipped_adndeq_treats_gaps_in_frequency_as_it_does_gaps_in_time(error_db):
    profiles = make_profiles(24, 32, [(2, 4.5, 1), (2, -11.5, 0.5j), (15, 8.2, 1)])
    mask, complete_image = (
        np.arange(32) % 8 < 4,
        reconstruct(profiles, domain="range", model="rd").image,
    )
    in_time = reconstruct(profiles, mask, domain="range", model="adndeq").image
    transposed = np.fft.ifft(np.fft.ifftshift(complete_image.conj().T), axis=1, norm="ortho")
    transposed = np.fft.fft(transposed, axis=0, norm="ortho")
    in_frequency = reconstruct(transposed, mask[:, None], domain="frequency", model="adndeq").image
    assert error_db(in_frequency.conj().T, in_time) < -25


@torch.no_grad()
def test_adndeq_paper_has_the_papers_denoiser_start_penalty_and_solver():
    model = load_model("adndeq_paper", precision="float32")
    assert sum(parameter.numel() for parameter in model.parameters()) == 112_130
    assert model.solver == Anderson(memory=5, tolerance=0.01, max_steps=50)
    for ratio in (0.5, 0.1):
        batch = build_data("aircraft", size=32, ratio=ratio).make_batch("test", range(1))
        data, _ = model.normalize_echo(batch.echo, batch.operator)
        f = model.build_equilibrium_map(data, batch.operator)
        assert f.rho == model.log_rho.exp()
        assert model.compute_initial_image(data, batch.operator) is None
    run_network = model.denoiser.make_function().run_network
    real, imaginary = (part - run_network(part[:, None])[:, 0] for part in (data.real, data.imag))
    torch.testing.assert_close(f.denoise(data), torch.complex(real, imaginary))


def test_an_unknown_name_lists_the_shipped_weights():
    with pytest.raises(InputError, match="adndeq, adndeq_paper"):
        load_model("adndeq_papr")
