"""The table of autofocus methods, and the steps that all of them share.

To add a method, write its estimator in a new file of this package and add a row to `METHODS`.
Add its name to the choices of `--autofocus-method` in `commands/image/options.py` too, which is
loaded without torch. `pga.py` is the shortest example. An estimator returns the phase error, and
not its correction: the caller multiplies the echo by exp(−j · phase).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from isarlab.errors import require_choice
from isarlab.models.bayesian.base import BayesianModel
from isarlab.models.estimate import Imager
from isarlab.models.parts.scaling import compute_normalized_image
from isarlab.motion.autofocus.alternating import estimate_phase_by_alternation
from isarlab.motion.autofocus.entropy import estimate_phase_by_entropy
from isarlab.motion.autofocus.joint import estimate_phase_jointly
from isarlab.motion.autofocus.pga import estimate_phase_by_pga
from isarlab.motion.autofocus.posterior_refinement import estimate_residual_phase
from isarlab.physics.aperture import Aperture
from isarlab.signal.fourier import compress_doppler
from isarlab.signal.peaks import compute_circular_centroid
from isarlab.signal.phasors import make_phasor, remove_phase, wrap_phase
from isarlab.signal.power import compute_power

# Pixels under this multiple of their range cell's mean power are ignored. The aliasing floor of the
# gaps would otherwise dominate the Doppler centroid.
_CENTROID_THRESHOLD = 3


@dataclass(frozen=True)
class AutofocusProblem:
    """The input of an autofocus method.

    Attributes:
        model: the imaging model, for methods that need an image.
        echo: zero-filled (batch, range, pulses), scaled so that its image has a peak of 1.
        aperture: the measurement of `echo`.
        profiles: `echo` as range profiles.
        received: bool (batch, pulses).
        known_phase: see `estimate_phase_error`.
    """

    model: Imager
    echo: Tensor
    aperture: Aperture
    profiles: Tensor
    received: Tensor
    known_phase: Tensor | None

    def map_items(self, estimator: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Call `estimator(profiles, received)` on each item of the batch, and stack the results."""
        return torch.stack(list(map(estimator, self.profiles, self.received)))


@dataclass(frozen=True)
class AutofocusMethod:
    """A row of `METHODS`.

    Attributes:
        estimate_phase: returns the phase error in radians, (batch, pulses), up to a linear phase.
        refines_with_posterior: whether `estimate_residual_phase` follows, if the model is Bayesian,
            samples are missing, and there is no `known_phase`.
    """

    estimate_phase: Callable[[AutofocusProblem], Tensor]
    refines_with_posterior: bool = False


METHODS = {
    "joint": AutofocusMethod(
        lambda problem: problem.map_items(
            partial(estimate_phase_jointly, known_phase=problem.known_phase)
        ),
        refines_with_posterior=True,
    ),
    "pga": AutofocusMethod(lambda problem: problem.map_items(estimate_phase_by_pga)),
    "entropy": AutofocusMethod(lambda problem: problem.map_items(estimate_phase_by_entropy)),
    "alternating": AutofocusMethod(
        lambda problem: estimate_phase_by_alternation(problem.model, problem.echo, problem.aperture)
    ),
}
DEFAULT_METHOD = "joint"


def resolve_autofocus_method(setting: object) -> str | None:
    """Return the key of `METHODS` that the `autofocus` setting selects, or None for no autofocus.

    `setting` is a bool, "true", "false" or a method's name. Anything else raises `InputError`.
    """
    if isinstance(setting, bool):
        return DEFAULT_METHOD if setting else None
    require_choice("autofocus", setting, ("true", "false", *METHODS))
    return {"true": DEFAULT_METHOD, "false": None}.get(str(setting), str(setting))


@torch.no_grad()
def estimate_phase_error(
    model: Imager,
    echo: Tensor,
    aperture: Aperture,
    method: str = DEFAULT_METHOD,
    known_phase: Tensor | None = None,
) -> Tensor:
    """Estimate the phase of each pulse whose removal focuses `echo`.

    A linear phase is not observable. The result's slope centers the target in Doppler, and its
    circular mean is 0.

    Args:
        model: the imaging model, which `alternating` and the refinement of `joint` call.
        echo: complex (batch, range, pulses), in the domain of `aperture`.
        aperture: the measurement of `echo`.
        method: a key of `METHODS`.
        known_phase: radians, (count,), for a batch of one echo: the error of its first pulses, as
            estimated in the previous frame. `joint` starts from it, and other methods ignore it.

    Returns:
        Radians in [−π, π], (batch, pulses), with 0 at the missing pulses.
    """
    _, peak = compute_normalized_image(echo, aperture)
    echo = aperture.apply_mask(echo) * torch.where(peak == 0, 0, 1 / peak)
    profiles = aperture.to_profiles(echo)
    received = aperture.received_pulses.expand(len(echo), -1)
    problem = AutofocusProblem(model, echo, aperture, profiles, received, known_phase)
    phase = _center_doppler(profiles, received, METHODS[method].estimate_phase(problem))
    if (
        METHODS[method].refines_with_posterior
        and isinstance(model, BayesianModel)
        and known_phase is None
        and not aperture.mask.all()
    ):
        residual_phase = estimate_residual_phase(model, remove_phase(echo, phase), aperture)
        phase = wrap_phase(phase + residual_phase) * received
    return phase


def _center_doppler(profiles: Tensor, received: Tensor, phase: Tensor) -> Tensor:
    """Add to `phase` the slope, in whole Doppler cells, that centers the focused target, and the
    constant that makes its circular mean 0."""
    powers = compute_power(compress_doppler(remove_phase(profiles, phase)))
    target_powers = (powers - _CENTROID_THRESHOLD * powers.mean(dim=2, keepdim=True)).relu()
    shift_cells = compute_circular_centroid(target_powers.sum(dim=1)).round()[:, None]
    pulse_count = phase.shape[1]
    steps = shift_cells * torch.arange(pulse_count, device=phase.device) % pulse_count
    phasors = make_phasor(phase + steps * (math.tau / pulse_count)) * received
    mean_phase = phasors.sum(dim=1, keepdim=True).angle()
    return (phasors * make_phasor(-mean_phase)).angle() * received
