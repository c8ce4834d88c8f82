"""ADnDEQ's denoiser: (22) to (26) of Song et al., doi 10.3390/rs18020335."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from isarlab.errors import require_choice, require_flag, require_integer, require_number
from isarlab.models.parts.planes import REPRESENTATIONS
from isarlab.models.registry import register_denoiser

# Frequencies per axis at which a convolution's operator norm is evaluated.
_FREQUENCY_COUNT = 8


@dataclass(frozen=True)
class Layer:
    """A 3×3 convolution, a batch norm if any, and a ReLU if `rectified`."""

    kernel: Tensor
    norm: nn.BatchNorm2d | None
    rectified: bool
    batch_statistics: bool = False

    def __call__(self, features: Tensor) -> Tensor:
        features = functional.conv2d(features, self.kernel, padding=1)
        if (norm := self.norm) is not None:
            mean, variance = norm.running_mean, norm.running_var
            if self.batch_statistics:
                mean = variance = None
            features = functional.batch_norm(
                features, mean, variance, norm.weight, norm.bias, self.batch_statistics
            )
        return features.relu() if self.rectified else features


@dataclass(frozen=True)
class DnCnnFunction:
    """The function that a `DnCNN` computes with its current weights, from image to image."""

    layers: tuple[Callable[[Tensor], Tensor], ...]
    reads: str

    def __call__(self, image: Tensor) -> Tensor:
        return REPRESENTATIONS[self.reads](image).denoise_with(self.run_network)

    def run_network(self, planes: Tensor) -> Tensor:
        """Apply the layers to real (count, 1, rows, columns) planes, which keep their shape."""
        for layer in self.layers:
            planes = layer(planes)
        return planes


@register_denoiser("dncnn")
class DnCNN(nn.Module):
    """v − DnCNN(v) on a complex (batch, range, Doppler) image.

    Bias-free 3×3 convolutions go 1 → width → … → width → 1, and the inner ones have spectral norm
    and batch norm. A call changes no state, so that the function is constant during a solve.

    Args:
        starting_gain: a factor on the last layer's initial weights. A small one starts the
            denoiser near the identity.
        reads: the network's input: "parts", which are Re and Im as in the paper, or "modulus".
        norm_weight: the initial scale of each batch norm. With the default, the features keep
            their magnitude through the layers while the stored variances are 1.
        batch_statistics: in training mode, the batch norms use their input's statistics, with
            gradients, and not the stored ones. Evaluation uses the stored ones, so train with
            `training.equilibrium.update_statistics`.
        max_operator_norm: a bound on the operator norm of every convolution. It replaces the
            spectral norm of the inner kernels, which treats each as a (width, 9 · width) matrix.
        initialization: "independent" draws every layer at random. "tied" adds the identity to the
            inner layers and makes the last one the transpose of the first. The CNN's Jacobian is
            then close to positive semidefinite, so the denoiser starts by shrinking its input.
    """

    def __init__(
        self,
        width: int = 64,
        depth: int = 5,
        starting_gain: float = 0.3,
        reads: str = "parts",
        norm_weight: float = 1.8,
        batch_statistics: bool = False,
        max_operator_norm: float | None = None,
        initialization: str = "independent",
    ) -> None:
        super().__init__()
        require_choice("reads", reads, REPRESENTATIONS)
        self.reads = reads
        require_integer("width", width)
        require_integer("depth", depth, minimum=2)
        require_number("norm_weight", norm_weight, exclude_minimum=True)
        require_choice("initialization", initialization, ("independent", "tied"))
        require_flag("batch_statistics", batch_statistics)
        if max_operator_norm is not None:
            require_number("max_operator_norm", max_operator_norm, exclude_minimum=True)
        self.batch_statistics, self.max_operator_norm = batch_statistics, max_operator_norm
        self.first = nn.Conv2d(1, width, 3, padding=1, bias=False)
        self.inner = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(depth - 2)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for _ in range(depth - 2))
        self.last = nn.Conv2d(width, 1, 3, padding=1, bias=False)
        with torch.no_grad():
            nn.init.kaiming_normal_(self.first.weight)
            for norm in self.norms:
                norm.get_parameter("weight").fill_(norm_weight)
            if initialization == "tied":
                self._tie_initial_weights()
            self.last.weight.mul_(starting_gain)

    def _tie_initial_weights(self) -> None:
        """Add the identity to the inner kernels, and set the last to the first's transpose."""
        for layer in self.inner:
            kernel = layer.get_parameter("weight")
            kernel.add_(nn.init.dirac_(torch.empty_like(kernel)))
        # The pair has a mean gain of 1, given that the ReLU passes half of the features.
        transposed_kernel = self.first.weight.transpose(0, 1).flip(2, 3)
        self.last.weight.copy_(2 * transposed_kernel / self.first.weight.square().sum())

    @property
    def uses_batch_statistics(self) -> bool:
        """Whether the batch norms use their input's statistics in the current mode."""
        return self.batch_statistics and self.training

    def forward(self, image: Tensor) -> Tensor:
        return self.make_function()(image)

    def make_function(self) -> DnCnnFunction:
        """Return the denoiser for the current weights. Gradients flow through it to them."""
        return DnCnnFunction(self.make_layers(), self.reads)

    def make_layers(self) -> tuple[Layer, ...]:
        """Return the network's layers, in order."""
        first = Layer(self._bound_kernel(self.first.weight), None, rectified=True)  # (23)
        inner = [  # (24)
            Layer(kernel, norm, rectified=True, batch_statistics=self.uses_batch_statistics)
            for kernel, norm in self.compute_inner_layers()
        ]
        last = Layer(self._bound_kernel(self.last.weight), None, rectified=False)  # (25)
        return first, *inner, last

    def compute_inner_layers(self) -> list[tuple[Tensor, nn.BatchNorm2d]]:
        """Return each inner kernel, normalized or bounded, with its batch norm."""
        constrain = _normalize_kernel if self.max_operator_norm is None else self._bound_kernel
        kernels = (constrain(layer.get_parameter("weight")) for layer in self.inner)
        return list(zip(kernels, self.norms, strict=True))  # type: ignore[arg-type]

    def _bound_kernel(self, kernel: Tensor) -> Tensor:
        """Scale `kernel` down if its operator norm exceeds `max_operator_norm`."""
        if self.max_operator_norm is None:
            return kernel
        return kernel / (compute_operator_norm(kernel) / self.max_operator_norm).clamp_min(1)


def compute_operator_norm(kernel: Tensor) -> Tensor:
    """Return the norm of the circular convolution by `kernel` on an 8×8 image.

    That is the largest singular value of the (output, input) transfer matrix over 8×8 frequencies,
    and approximates the norm on a larger image from below.
    """
    transfer = torch.fft.rfft2(kernel, s=(_FREQUENCY_COUNT, _FREQUENCY_COUNT))
    matrices = transfer.flatten(2).permute(2, 0, 1)
    # Only the largest one needs the singular vectors that a gradient requires.
    index = torch.linalg.matrix_norm(matrices.detach(), ord=2).argmax()
    return torch.linalg.matrix_norm(matrices[index], ord=2)


def _normalize_kernel(kernel: Tensor) -> Tensor:
    """Divide by the exact spectral norm. Power iteration would give the network hidden state."""
    rows = kernel.flatten(1)
    return kernel / torch.linalg.eigvalsh(rows @ rows.T)[-1].sqrt()
