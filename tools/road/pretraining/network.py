"""The detector in floating point, and its loss. Needs PyTorch.

Tensors are [channels, streets, steps]: with so few channels, that trains several times faster than channels last.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from motewise.network.convolution import Layer, quantise_layers
from motewise_core.follower import detector
from motewise_core.follower.convolution import MEAN_STEPS
from motewise_core.follower.detector import ANCHOR_OUTPUTS, CAUSE_ODDS, OUTPUTS, STATE_ODDS, USED_OUTPUTS
from tools.road.pretraining.targets import Example

# Units, taps, dilation and whether it reads a running mean. The taps reach back 32 steps, or 8 s.
LAYERS = (
    (32, 1, 1, False),
    (24, 2, 1, False),
    (24, 3, 1, False),
    (24, 3, 2, False),
    (24, 3, 4, False),
    (24, 3, 8, False),
    (32, 1, 1, True),
)
_WHITENING_FLOOR = 0.3  # full whitening would need more bits in the first layer's weights
_CLIP_SIGMAS = 2.5
_SCALES = (2, 3, 1, 2) * 2 + (1,) * 4 + (1, 1)  # of the outputs; the last two are the offsets' log errors
_CAUSE_WEIGHTS = (1.5, 0.5)  # added to a step's weight for gusts, and for another road: few vehicles, many rivals


def _running_mean(values: Tensor) -> Tensor:
    """As the kernel's, with the recursion unrolled into a cumulative sum."""
    shares = (1024 // torch.arange(1, values.shape[2] + 1).clamp(max=MEAN_STEPS)) / 1024
    kept = torch.cumprod(torch.where(shares < 1, 1 - shares, 1), 0)
    return (kept * torch.cumsum(values * (shares / kept), 2)).to(values.dtype)


def _codes(weights: Tensor) -> tuple[Tensor, Tensor]:
    """Each weight as one of 16 levels, and each unit's step between them."""
    scales = weights.abs().amax(1, keepdim=True) / 7.75
    return (weights / scales + 7.5).round().clamp(0, 15), scales


class Network(nn.Module):
    """`sample` has rows of inputs, by which they are whitened. A layer as wide as the one before is residual."""

    def __init__(self, sample: np.ndarray) -> None:
        super().__init__()
        values, vectors = np.linalg.eigh(np.corrcoef(sample.T))
        whitening = vectors / np.sqrt(values + _WHITENING_FLOOR) @ vectors.T / sample.std(axis=0)
        self.centre, self.whitening = (torch.tensor(each).float() for each in (sample.mean(axis=0), whitening))
        self.is_quantised = False
        self.linears = nn.ModuleList()
        count = sample.shape[1]
        for units, taps, _, has_mean in LAYERS:
            self.linears.append(nn.Linear(count * (taps + has_mean), units))
            count = units
        self.linears.append(nn.Linear(count, len(_SCALES)))
        self.scales = torch.tensor(_SCALES)

    def _exact(self) -> list[Tensor]:
        first, *rest = (linear.get_parameter("weight") for linear in self.linears)
        return [first @ self.whitening, *rest]

    @torch.no_grad()
    def clip(self) -> None:
        """Call it after each update. A weight that stood out would make the steps of all its unit's coarse."""
        for index, (linear, weights) in enumerate(zip(self.linears, self._exact(), strict=True)):
            reach = _CLIP_SIGMAS * weights.square().mean(1, keepdim=True).sqrt()
            clipped = weights.clamp(-reach, reach)
            linear.get_parameter("weight").copy_(
                clipped if index else torch.linalg.solve(self.whitening.T, clipped.T).T
            )

    def _weights(self) -> list[Tensor]:
        """Once quantised, they are rounded as the kernel has them, and gradients pass straight through the rounding."""
        exact = self._exact()
        if not self.is_quantised:
            return exact
        coded = [_codes(each.detach()) for each in exact]
        return [
            (codes - 7.5) * scales + each - each.detach() for (codes, scales), each in zip(coded, exact, strict=True)
        ]

    def forward(self, inputs: Tensor, is_coarse: bool = False, hidden: list[Tensor] | None = None) -> Tensor:
        """From [streets, steps, inputs]. `is_coarse` is quicker, in bfloat16. `hidden` gets each layer's values."""
        kind = torch.bfloat16 if is_coarse else torch.float32
        values = (inputs - self.centre).to(kind).permute(2, 0, 1)
        shapes = (*LAYERS, (0, 1, 1, False))
        for linear, weights, (units, taps, dilation, has_mean) in zip(
            self.linears, self._weights(), shapes, strict=True
        ):
            parts = [values, *(functional.pad(values, (tap * dilation, -tap * dilation)) for tap in range(1, taps))]
            read = torch.cat([*parts, _running_mean(values)] if has_mean else parts) if taps + has_mean > 1 else values
            biases = linear.get_parameter("bias")[:, None].to(kind)
            sums = torch.addmm(biases, weights.to(kind), read.flatten(1)).unflatten(1, read.shape[1:])
            if units:
                values = torch.relu(sums + values if units == len(values) else sums)
                if hidden is not None:
                    hidden.append(values)
        return sums.float() * self.scales[:, None, None]

    @torch.no_grad()
    def table(self, inputs: Tensor, added: np.ndarray) -> np.ndarray:
        """The kernel's, calibrated on these inputs, and with `added` to the outputs."""
        layers: list[Layer] = []
        shapes = (*LAYERS, (0, 1, 1, False))
        for linear, weights, (units, taps, dilation, has_mean) in zip(self.linears, self._exact(), shapes, strict=True):
            codes, scales = (each.double().numpy() for each in _codes(weights))
            biases = linear.get_parameter("bias").double().numpy()
            if not layers:
                biases = biases - (codes - 7.5) * scales @ self.centre.numpy()
            if not units:
                rows = np.arange(OUTPUTS) % USED_OUTPUTS  # repeats fill the kernel's last eight
                factors = np.array(_SCALES)[rows]
                codes, scales, biases = codes[rows], scales[rows] * factors[:, None], biases[rows] * factors + added
            layers.append(Layer(codes, scales[:, 0], biases, taps, dilation, has_mean))
        hidden: list[Tensor] = []
        self(inputs, hidden=hidden)
        return quantise_layers(layers, max(float(values.max()) for values in hidden))


def loss(outputs: Tensor, truth: Example) -> Tensor:
    """`truth` holds a batch."""
    _, states, causes, is_near, offsets, widths, shares_db = (torch.as_tensor(each).float() for each in truth)
    is_near, offsets, widths, shares_db = (each.transpose(0, 1) for each in (is_near, offsets, widths, shares_db))
    odds, said, log2_widths, said_db = (outputs[at:STATE_ODDS:ANCHOR_OUTPUTS] for at in range(ANCHOR_OUTPUTS))
    reach = (0.5 * widths).clamp(2.5, 7)
    is_close = (offsets.abs() < reach).float()
    # Odds are read only where the offset is near zero, so they matter most there.
    focus = 0.25 + torch.exp(-((said.detach() / 2) ** 2))
    focus = focus * (1 - 0.75 * (1 - is_close) * (offsets.abs() < reach + 1.5) * is_near)  # a pass has no sharp edge
    focus = focus * (1 + causes @ torch.tensor(_CAUSE_WEIGHTS))
    total = (focus * functional.binary_cross_entropy_with_logits(odds, is_close * is_near, reduction="none")).mean()

    # Laplace errors of a learned size, so that a vehicle that cannot be heard does not blur the rest.
    log_errors = outputs[USED_OUTPUTS:].clamp(-2.5, 3)
    timing = (offsets.clamp(-20, 20) - said).abs() * torch.exp(-log_errors) + log_errors
    sizing = 3 * (log2_widths - torch.log2(widths)).abs() + 0.3 * is_near * (said_db - shares_db.clamp(min=-12)).abs()
    weights = 0.25 + 0.75 * is_near
    total += 0.4 * (weights * ((offsets.abs() < reach + 2) * timing + 0.6 * is_close * sizing)).mean()

    is_heard = (states >= 0).float()
    nearing, leaving = outputs[STATE_ODDS:CAUSE_ODDS]
    state_loss = functional.softplus(nearing + functional.softplus(leaving - nearing))
    state_loss = state_loss - (states == detector.NEARING) * nearing - (states == detector.LEAVING) * leaving
    cause_odds = outputs[CAUSE_ODDS:USED_OUTPUTS]
    cause_loss = (functional.softplus(cause_odds) - causes.permute(2, 0, 1) * cause_odds).sum(0)
    return total + (is_heard * (0.08 * state_loss + 0.04 * cause_loss)).mean()
