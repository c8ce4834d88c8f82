"""The benchmark's jobs in other libraries, each in the fastest straightforward form found.

Each `make_*_fista` takes (…, range, pulses) range profiles, a bool (pulses,) mask, the soft
threshold and the number of iterations. Its job returns the image with zero Doppler at index 0.
All run in single precision, with a known step size, and with only an unshifted FFT over the pulses.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from timing import Job
from torch import Tensor

from isarlab import Aperture
from isarlab.models.adndeq import AdnDeq
from isarlab.models.parts.dncnn import DnCNN


def _to_array(values: Tensor) -> Any:
    """Return a NumPy array, or for a GPU tensor the CuPy array that SigPy and PyLops need."""
    if values.is_cpu:
        return values.numpy()
    import cupy

    return cupy.asarray(values)


def make_sigpy_fista(echo: Tensor, mask: Tensor, threshold: float, step_count: int) -> Job:
    """Return a job that runs SigPy's `LinearLeastSquares` with an ℓ₁ proximal operator."""
    import sigpy

    data, weights = _to_array(echo), _to_array(mask.to(echo.dtype))
    transform = sigpy.linop.IFFT(data.shape, axes=(-1,), center=False)
    operator = sigpy.linop.Multiply(data.shape, weights) * transform
    prox = sigpy.prox.L1Reg(data.shape, threshold)
    options = {"proxg": prox, "max_iter": step_count, "alpha": 1, "show_pbar": False}
    return lambda: sigpy.app.LinearLeastSquares(operator, data, **options).run()


def make_pylops_fista(echo: Tensor, mask: Tensor, threshold: float, step_count: int) -> Job:
    """Return a job that runs PyLops's `fista`."""
    import pylops

    data, indices = _to_array(echo), _to_array(mask.nonzero()[:, 0])
    engine = "scipy" if echo.is_cpu else "numpy"
    transform = pylops.signalprocessing.FFT(data.shape, -1, engine=engine, dtype="complex64")
    operator = pylops.Restriction(data.shape, indices, -1, dtype="complex64") @ transform.H
    fista = pylops.optimization.sparsity.fista
    options = {"niter": step_count, "eps": 2 * threshold, "alpha": 1, "tol": 0}
    return lambda: fista(operator, data[..., indices].ravel(), **options)[0].reshape(data.shape)


def make_deepinv_fista(echo: Tensor, mask: Tensor, threshold: float, step_count: int) -> Job:
    """Return a job that runs deepinv's FISTA optimizer."""
    import deepinv

    physics = deepinv.physics.LinearPhysics(
        A=lambda x, **_: torch.fft.ifft(x, norm="ortho") * mask,
        A_adjoint=lambda y, **_: torch.fft.fft(y * mask, norm="ortho"),
    )
    # deepinv's ℓ₁ proximal operator accepts only real images.
    prior = deepinv.optim.L1Prior()
    prior.prox = lambda x, *_, gamma, **__: x * (1 - gamma / x.abs().clamp_min(1e-30)).relu()
    solver = deepinv.optim.optim_builder(
        "FISTA",
        prior=prior,
        data_fidelity=deepinv.optim.L2(),
        params_algo={"stepsize": 1.0, "lambda": threshold, "a": 3},
        max_iter=step_count,
    )
    return lambda: solver(echo[:, None], physics)[:, 0]


FISTA_FACTORIES = {
    "SigPy": make_sigpy_fista,
    "PyLops": make_pylops_fista,
    "deepinv": make_deepinv_fista,
}


class TorchDeq:
    """torchdeq's Anderson solver and implicit gradient around the plain ADnDEQ stage, in float32.

    `data` is the normalized least-norm image. torchdeq needs each state as a row of real numbers.
    """

    def __init__(self, model: AdnDeq, data: Tensor, aperture: Aperture) -> None:
        self.memory = model.solver.memory
        self.network = DnCNN(reads=str(model.denoiser.reads)).to(data.device)
        self.network.load_state_dict(model.denoiser.state_dict())
        with torch.no_grad():
            plain_map = AdnDeq.build_equilibrium_map(model, data, aperture)
        self.map = replace(plain_map, denoise=self.network)
        self.state_shape = plain_map.make_initial_state().shape

    def count_steps(self, tolerance: float, max_steps: int) -> int:
        """Return the steps, at most `max_steps`, until every image has converged to `tolerance`.

        The criterion is isarlab's, the relative change of the image. torchdeq's criterion would
        include the rest of the state.
        """
        residuals = []

        def apply_monitored_map(state: Tensor) -> Tensor:
            output = self._apply_map(state)
            before, after = self._get_image(state), self._get_image(output)
            residuals.append((after - before).norm(dim=(1, 2)) / before.norm(dim=(1, 2)))
            if (torch.stack(residuals) < tolerance).any(dim=0).all():
                raise StopIteration
            return output

        try:
            self.solve_image(max_steps, function=apply_monitored_map)
        except StopIteration:
            return len(residuals)
        return max_steps

    def solve_image(
        self,
        steps: int,
        backward_steps: int = 0,
        function: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """Return the image after `steps` steps, differentiable if `backward_steps` is positive."""
        from torchdeq import get_deq

        options = {"f_max_iter": steps, "b_max_iter": backward_steps, "f_tol": 0, "b_tol": 0}
        deq = get_deq(f_solver="anderson", b_solver="anderson", ift=True, **options)
        deq.train(backward_steps > 0)
        states, _ = deq(
            function or self._apply_map,
            torch.view_as_real(self.map.make_initial_state()).flatten(1),
            solver_kwargs={"m": self.memory},
        )
        return self._get_image(states[-1])

    def _apply_map(self, state: Tensor) -> Tensor:
        return torch.view_as_real(self.map(self._unpack_state(state))).flatten(1)

    def _get_image(self, state: Tensor) -> Tensor:
        return self._unpack_state(state)[:, 0]

    def _unpack_state(self, state: Tensor) -> Tensor:
        return torch.view_as_complex(state.view(*self.state_shape, 2))
