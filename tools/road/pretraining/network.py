"""The detector in floating point, and its loss. Needs PyTorch.

Tensors are [channels, streets, steps]: with so few channels, that trains several times faster than channels last.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from motewise.network.convolution import Layer
from motewise_core.follower import detector
from motewise_core.follower.convolution import MEAN_STEPS
from motewise_core.follower.detector import ANCHOR_OUTPUTS, CAUSE_ODDS, OUTPUTS, STATE_ODDS
from tools.road.pretraining.targets import Example

# Units, taps, dilation and whether it reads a running mean. The taps reach back 32 steps, or 8 s.
LAYERS = (
    (32, 1, 1, False),
    (24, 2, 1, False),
    (24, 3, 1, True),
    (24, 3, 2, False),
    (24, 3, 4, False),
    (24, 3, 8, False),
    (32, 1, 1, True),
)
_WHITENING_FLOOR = 0.1  # full whitening would need more than 8 bits in the first layer's weights
_SCALES = (2, 3, 0.5, 2) * 2 + (1,) * 4 + (1, 1)  # of the outputs; the last two are the offsets' log errors
_LOG2_WIDTH = 2.0


def _running_mean(values: Tensor) -> Tensor:
    """As the kernel's, with the recursion unrolled into a cumulative sum."""
    shares = (1024 // torch.arange(1, values.shape[2] + 1).clamp(max=MEAN_STEPS)) / 1024
    kept = torch.cumprod(torch.where(shares < 1, 1 - shares, 1), 0)
    return (kept * torch.cumsum(values * (shares / kept), 2)).to(values.dtype)


def _dense(weights: Tensor, biases: Tensor, read: Tensor) -> Tensor:
    return torch.addmm(biases[:, None], weights, read.flatten(1)).unflatten(1, read.shape[1:])


class Network(nn.Module):
    """`sample` has rows of inputs, by which they are whitened. A layer as wide as the one before is residual."""

    def __init__(self, sample: np.ndarray) -> None:
        super().__init__()
        values, vectors = np.linalg.eigh(np.corrcoef(sample.T))
        whitening = vectors / np.sqrt(values + _WHITENING_FLOOR) @ vectors.T / sample.std(axis=0)
        self.centre, self.whitening = (torch.tensor(each).float() for each in (sample.mean(axis=0), whitening))
        self.hidden = nn.ModuleList()
        count = sample.shape[1]
        for units, taps, _, has_mean in LAYERS:
            self.hidden.append(nn.Linear(count * (taps + has_mean), units))
            count = units
        self.last = nn.Linear(count, len(_SCALES))
        self.scales = torch.tensor(_SCALES)
        self.last.bias.data[detector.LOG2_WIDTH : STATE_ODDS : ANCHOR_OUTPUTS] = _LOG2_WIDTH / 0.5

    def forward(self, inputs: Tensor, reads: list[Tensor] | None = None) -> Tensor:
        """From [streets, steps, inputs]. `reads` gets what each layer reads."""
        values = (self.whitening @ (inputs - self.centre).flatten(0, 1).T).unflatten(1, inputs.shape[:2])
        for linear, (units, taps, dilation, has_mean) in zip(self.hidden, LAYERS, strict=True):
            parts = [functional.pad(values, (back, -back)) for back in range(0, taps * dilation, dilation)]
            read = torch.cat([*parts, _running_mean(values)] if has_mean else parts)
            sums = _dense(linear.weight, linear.bias, read)
            values = torch.relu(sums + values if units == len(values) else sums)
            if reads is not None:
                reads.append(read)
        if reads is not None:
            reads.append(values)
        return _dense(self.last.weight, self.last.bias, values).float() * self.scales[:, None, None]

    @torch.no_grad()
    def layers(self, inputs: Tensor, biases: np.ndarray) -> tuple[list[Layer], list[float]]:
        """`quantise_layers`' arguments, calibrated on these inputs, and with `biases` added to the outputs."""
        reads: list[Tensor] = []
        self(inputs, reads)
        typical = [read.mean((1, 2)).numpy() for read in (inputs.float().permute(2, 0, 1), *reads[1:])]
        layers, count = [], inputs.shape[2]
        for linear, mean, (units, *shape) in zip(self.hidden, typical, LAYERS, strict=False):
            weights, bias = linear.weight.clone(), linear.bias
            if not layers:
                weights = weights @ self.whitening
                bias = bias - weights @ self.centre
            elif units == count:
                weights[:, :units] += torch.eye(units)
            layers.append(Layer(weights.numpy(), bias.detach().numpy(), mean, *shape))
            count = units
        weights, bias = self.last.weight * self.scales[:, None], self.last.bias * self.scales
        layers.append(Layer(weights[:OUTPUTS].numpy(), bias[:OUTPUTS].numpy() + biases, typical[-1]))
        return layers, [float(read.max()) for read in reads[1:]]


def loss(outputs: Tensor, truth: Example) -> Tensor:
    """`truth` holds a batch."""
    _, states, causes, is_near, offsets, widths, shares_db = (torch.as_tensor(each).float() for each in truth)
    is_near, offsets, widths, shares_db = (each.transpose(0, 1) for each in (is_near, offsets, widths, shares_db))
    odds, said, log2_widths, said_db = (outputs[at:STATE_ODDS:ANCHOR_OUTPUTS] for at in range(ANCHOR_OUTPUTS))
    reach = (0.5 * widths).clamp(2.5, 7)
    is_close = (offsets.abs() < reach).float()
    # Odds are read only where the offset is near zero, so they matter most there.
    focus = 0.25 + torch.exp(-((said.detach() / 2) ** 2))
    total = (focus * functional.binary_cross_entropy_with_logits(odds, is_close * is_near, reduction="none")).mean()

    # Laplace errors of a learned size, so that a vehicle that cannot be heard does not blur the rest.
    log_errors = outputs[OUTPUTS:].clamp(-2.5, 3)
    timing = (offsets.clamp(-20, 20) - said).abs() * torch.exp(-log_errors) + log_errors
    sizing = 3 * (log2_widths - torch.log2(widths)).abs() + 0.3 * is_near * (said_db - shares_db.clamp(min=-12)).abs()
    weights = 0.25 + 0.75 * is_near
    total += 0.4 * (weights * ((offsets.abs() < reach + 2) * timing + 0.6 * is_close * sizing)).mean()

    is_heard = (states >= 0).float()
    nearing, leaving = outputs[STATE_ODDS:CAUSE_ODDS]
    state_loss = functional.softplus(nearing + functional.softplus(leaving - nearing))
    state_loss = state_loss - (states == detector.NEARING) * nearing - (states == detector.LEAVING) * leaving
    cause_odds = outputs[CAUSE_ODDS:OUTPUTS]
    cause_loss = (functional.softplus(cause_odds) - causes.T[..., None] * cause_odds).sum(0)
    return total + (is_heard * (0.08 * state_loss + 0.04 * cause_loss)).mean()
