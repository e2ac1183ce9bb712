"""SOAP (Vyas et al., 2024): Adam, run in the eigenbasis of the gradients' covariance."""

from collections.abc import Iterable
from typing import Any

import torch

MOMENTUM, POWER_DECAY, COVARIANCE_DECAY = 0.95, 0.98, 0.97
"""The decay for each step of the moving averages of the gradient, its square and its covariance."""
STEPS_PER_BASIS = 20
MAX_STEP = 2


def _rotate(tensor: torch.Tensor, bases: list[torch.Tensor]) -> torch.Tensor:
    """Multiply each axis by its matrix. Each product moves the first axis to the end, so the order comes round."""
    shape = tensor.shape
    for basis in bases:
        tensor = tensor.reshape(len(basis), -1).T @ basis
    return tensor.reshape(shape)


class Soap(torch.optim.Optimizer):
    """A kernel has one basis for its outputs, one for its inputs and one for its taps. Vectors take Adam's step."""

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float, weight_decay: float = 0.01) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    direction = self._direction(self.state[weight], weight.grad)
                    if weight.ndim > 1:
                        weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(direction.view(weight.shape), alpha=group["lr"])

    @staticmethod
    def _direction(state: dict[str, torch.Tensor], gradient: torch.Tensor) -> torch.Tensor:
        """The update Q·(Qᵀm / √v), for the momentum m, the eigenbasis Q, and the mean square v of the gradient in it.

        Each coordinate is limited to ±MAX_STEP, since v is briefly wrong after the basis has been renewed.
        """
        is_kernel = gradient.ndim > 2
        gradient = (gradient.flatten(2).squeeze() if is_kernel else gradient).contiguous()
        axes = range(gradient.ndim if is_kernel else 0)
        if not state:
            state.update(step=torch.zeros(()), mean=torch.zeros_like(gradient), power=torch.zeros_like(gradient))
            state.update({f"covariance{axis}": gradient.new_zeros([gradient.shape[axis]] * 2) for axis in axes})
        step = int(state["step"].add_(1))
        for axis in axes if step % 2 else ():
            rows = gradient.movedim(axis, 0).flatten(1) if gradient.ndim > 1 else gradient[:, None]
            covariance = state[f"covariance{axis}"].addmm_(rows, rows.T, beta=COVARIANCE_DECAY)
            if step % STEPS_PER_BASIS == 1 or step < 10:
                state[f"basis{axis}"] = torch.linalg.eigh(covariance.double())[1].float().contiguous()
        bases = [state[f"basis{axis}"] for axis in axes]
        mean = state["mean"].lerp_(gradient, 1 - MOMENTUM) / (1 - MOMENTUM**step)
        power = state["power"].lerp_(_rotate(gradient, bases) ** 2, 1 - POWER_DECAY) / (1 - POWER_DECAY**step)
        scaled = (_rotate(mean, bases) / (power.sqrt() + 1e-12)).clamp_(-MAX_STEP, MAX_STEP)
        return _rotate(scaled, [basis.T for basis in bases])
