"""The parts of `isarlab.interop` that work without deepinv."""

import subprocess
import sys

import pytest
import torch

import isarlab
from isarlab.interop import merge_channels, split_channels, wrap_deepinv_denoiser


class Shrinkage(torch.nn.Module):
    def forward(self, x, sigma):
        assert x.shape[1] == 2 and not x.is_complex()
        return torch.nn.functional.softshrink(x + torch.rand(()) / 100, sigma)


def test_importing_isarlab_does_not_import_deepinv():
    code = "import sys, isarlab; isarlab.interop.make_deepinv_physics; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "isarlab.interop" in modules and "deepinv" not in modules


def test_a_missing_deepinv_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "deepinv", None)
    aperture = isarlab.Aperture(torch.ones(1, 1, 1, dtype=torch.bool), (4, 4))
    with pytest.raises(ModuleNotFoundError, match="`deepinv` extra"):
        isarlab.interop.make_deepinv_physics(aperture)


def test_channels_round_trip_and_reject_the_other_layout():
    image = torch.randn(3, 4, 5, dtype=torch.complex64).conj()
    assert torch.equal(split_channels(image)[:, 1], image.imag)
    assert torch.equal(merge_channels(split_channels(image)), image)
    with pytest.raises(isarlab.InputError, match=r"complex64 with shape \(3, 4, 5\)"):
        merge_channels(image)
    with pytest.raises(isarlab.InputError, match="expected a complex tensor"):
        split_channels(image.real)


def test_the_wrapper_scales_the_image_and_sigma():
    image = torch.tensor([[[30 - 20j, 1j]]])
    denoised = wrap_deepinv_denoiser(Shrinkage(), sigma=2, scale=10)(image)
    torch.testing.assert_close(denoised, torch.tensor([[[28 - 18j, 0]]]), atol=0.15, rtol=0)


def test_adndeq_fixes_the_random_draws_of_a_wrapped_denoiser():
    model = isarlab.build_model("adndeq", width=4)
    model.denoiser = wrap_deepinv_denoiser(Shrinkage())
    data = torch.randn(1, 4, 4, dtype=torch.complex64)
    aperture = isarlab.Aperture(torch.ones(1, 1, 1, dtype=torch.bool), (4, 4))
    f = model.build_equilibrium_map(data, aperture)
    assert torch.equal(f.denoise(data), f.denoise(data))
