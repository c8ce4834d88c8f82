import numpy as np
import pytest

from isarlab import InputError, reconstruct
from isarlab.motion.autofocus.methods import METHODS, resolve_autofocus_method


@pytest.mark.parametrize(
    ("setting", "expected"),
    [(True, "joint"), ("true", "joint"), (False, None), ("false", None), ("pga", "pga")],
)
def test_a_setting_resolves_to_a_method(setting, expected):
    assert resolve_autofocus_method(setting) == expected


def test_an_unknown_method_is_rejected_with_the_choices():
    with pytest.raises(InputError, match=r"autofocus=sharp .*joint, pga, entropy, alternating"):
        resolve_autofocus_method("sharp")


def test_the_command_line_offers_every_method(cli, capsys):
    with pytest.raises(SystemExit):
        cli("image", "--help")
    assert f"--autofocus-method {{{','.join(METHODS)}}}" in capsys.readouterr().out


@pytest.mark.parametrize("method", METHODS)
def test_an_injected_phase_is_recovered_up_to_a_line(method, aircraft):
    profiles, mask, _ = aircraft
    injected = np.random.default_rng(1).uniform(-np.pi, np.pi, mask.size)
    echo = profiles * np.exp(1j * injected)
    result = reconstruct(echo, mask, domain="range", autofocus=method)
    errors = np.exp(1j * (result.phase - injected)) * mask
    coherence = abs(np.fft.fft(errors, 64 * mask.size)).max() / mask.sum()
    assert np.sqrt(-2 * np.log(coherence)) < (0.15 if method == "joint" else 0.35)
    doppler_powers = (abs(result.image) ** 2).sum(axis=0)
    assert np.average(np.arange(mask.size), weights=doppler_powers) == pytest.approx(48, abs=2)
