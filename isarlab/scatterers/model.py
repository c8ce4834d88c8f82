"""The attributed scattering-center model of a rotating target.

With p the frequency and u the time, each from −½ to ½, a center of mean amplitude a that lies R
range cells and D Doppler cells from the middle of the image has the echo

    a · E(u) · exp(α p) · exp(j2π (φ(u) − p ρ(u)))

    φ = ψ + common · u²,   ρ = R − β ψ − drift · u,   q = u + warp · u²,
    ψ = D sin(θ q) / θ + R (1 − cos(θ q)) / β + δ q²,   E ∝ exp(Σ γⱼ Pⱼ(2u)).

θ is the rotation angle and β the fractional bandwidth; the fit uses `curvature` = θ² / 2β, in
cycles per range cell. `warp` is the nonuniformity of the rotation. `common`, in cycles, and
`drift`, in range cells, are the residual errors of autofocus and alignment.

The attributes are zero for an ideal point: the fading γ with aspect (Pⱼ are Legendre polynomials,
and E has mean 1 over the received pulses), the spectral slope α, and the chirp δ, in cycles, by
which the center departs from rigid motion.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from isarlab.signal.phasors import make_phasor

# The highest Legendre polynomial in the envelope E.
FADING_ORDER = 6
# Columns of `Centers.parameters`.
REAL = 0  # Re a
IMAGINARY = 1  # Im a
RANGE = 2  # R, in range cells
DOPPLER = 3  # D, in Doppler cells
CHIRP = 4  # δ, in cycles
SLOPE = 5  # α, in nepers across the band
FIRST_FADING = 6  # γ₁, in nepers; the higher orders follow
PARAMETER_COUNT = FIRST_FADING + FADING_ORDER
POSITION = slice(RANGE, DOPPLER + 1)
# The attributes that are freed together.
ATTRIBUTE_GROUPS = (
    [CHIRP],
    [SLOPE],
    [FIRST_FADING, FIRST_FADING + 1],
    list(range(FIRST_FADING + 2, PARAMETER_COUNT)),
)
# Elements of `Centers.motion`.
FRACTIONAL_BANDWIDTH = 0  # β
CURVATURE = 1  # θ² / 2β, in cycles per range cell
WARP = 2  # dimensionless
COMMON = 3  # in cycles
DRIFT = 4  # in range cells
MOTION_COUNT = 5


@dataclass(frozen=True)
class Centers:
    """Scattering centers and their shared motion. Indexing selects centers, and `+` concatenates.

    Attributes:
        parameters: (centers, PARAMETER_COUNT), float64.
        is_free: of the same shape, true for the parameters that a fit may change.
        motion: (MOTION_COUNT,), shared by all centers.
    """

    parameters: Tensor
    is_free: Tensor
    motion: Tensor

    @classmethod
    def from_positions(cls, positions: Tensor, motion: Tensor) -> "Centers":
        """Ideal points of zero amplitude at (centers, 2) values of R and D."""
        parameters = motion.new_zeros(len(positions), PARAMETER_COUNT)
        parameters[:, POSITION] = positions
        is_free = torch.arange(PARAMETER_COUNT, device=motion.device) <= DOPPLER
        return cls(parameters, is_free.repeat(len(positions), 1), motion)

    def __len__(self) -> int:
        return len(self.parameters)

    def __getitem__(self, index: Tensor | slice) -> "Centers":
        return Centers(self.parameters[index], self.is_free[index], self.motion)

    def __add__(self, other: "Centers") -> "Centers":
        parameters = torch.cat([self.parameters, other.parameters])
        return Centers(parameters, torch.cat([self.is_free, other.is_free]), self.motion)

    @property
    def amplitudes(self) -> Tensor:
        """a, complex128 (centers,)."""
        return torch.complex(self.parameters[:, REAL], self.parameters[:, IMAGINARY])

    @property
    def positions(self) -> Tensor:
        """R and D in cells, (centers, 2)."""
        return self.parameters[:, POSITION]

    @property
    def flat_indices(self) -> Tensor:
        """Each free parameter's index in the normal equations, in the shape of `parameters`."""
        return self.is_free.flatten().cumsum(0).view(self.is_free.shape) - 1

    def replace_amplitudes(self, amplitudes: Tensor) -> "Centers":
        """Return a copy with the complex128 (centers,) `amplitudes`."""
        parts = torch.view_as_real(amplitudes), self.parameters[:, RANGE:]
        return replace(self, parameters=torch.cat(parts, dim=1))

    def replace_free_mask(self, is_free: Tensor) -> "Centers":
        """Return a copy with the mask `is_free`. Parameters outside it are set to zero."""
        return Centers(torch.where(is_free, self.parameters, 0), is_free, self.motion)

    def remove_chirps(self) -> "Centers":
        """Return the nearest centers that move rigidly: δ q² is replaced by its mean, δ / 12."""
        is_free = self.is_free.clone()
        is_free[:, CHIRP] = False
        amplitudes = self.amplitudes * make_phasor(math.tau / 12 * self.parameters[:, CHIRP])
        return self.replace_free_mask(is_free).replace_amplitudes(amplitudes)

    def compute_aspects(self, times: Tensor) -> Tensor:
        """Return q, the aspect angle as a fraction of θ, for each time u in `times`."""
        return times + self.motion[WARP] * times**2

    def compute_histories(self, times: Tensor) -> tuple[Tensor, Tensor]:
        """Return φ in cycles and ρ in range cells, each (times, centers), at the times u."""
        bandwidth, curvature, _, common, drift = self.motion.tolist()
        u, q = times[:, None], self.compute_aspects(times)[:, None]
        # Series in (θ q)², which also hold where β = 0 or curvature < 0.
        x = 2 * bandwidth * curvature * q**2
        sine, cosine = q * (1 - x / 6 + x**2 / 120), curvature * q**2 * (1 - x / 12 + x**2 / 360)
        psi = torch.cat([cosine, sine, q**2], dim=1) @ self.parameters[:, RANGE : CHIRP + 1].T
        return psi + common * u**2, self.parameters[:, RANGE] - drift * u - bandwidth * psi


def compute_fading_basis(times: Tensor) -> Tensor:
    """Return P₁(2u) to Pₙ(2u), (times, FADING_ORDER), for a vector of times u."""
    orders = torch.arange(1, FADING_ORDER + 1, device=times.device, dtype=times.dtype)
    return torch.special.legendre_polynomial_p(2 * times[:, None], orders)


def compute_envelopes(basis: Tensor, coefficients: Tensor) -> Tensor:
    """Return E, (times, centers), with mean 1 over the times.

    `basis` is from `compute_fading_basis`, and `coefficients` is γ, (centers, FADING_ORDER).
    """
    return (basis @ coefficients.T).softmax(dim=0) * len(basis)
