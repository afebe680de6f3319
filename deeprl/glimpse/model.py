"""Recurrent visual attention (Mnih et al. 2014): classify an image from a few glimpses, and learn where to look.

The classifier learns from the label. Cropping has no gradient, so the locations learn by REINFORCE, from a reward of
1 for a right answer. In shapes, T counts the glimpses.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
from annotated_types import Le
from torch import Tensor, nn
from torch.nn import functional

from deeprl.glimpse.sensor import Sensor
from deeprl.interfaces import Batch, Ends, Loss
from deeprl.ops.distributions import Gaussian
from deeprl.ops.losses import policy_gradient_loss, value_loss
from deeprl.ops.returns import rewards_to_go
from deeprl.ranges import Count, Positive

SMALL_IMAGE = 32  # pixels along its longer side
LOCATOR_GAIN = 0.15  # Adam's steps on its noisy gradient would otherwise throw the glimpses about


@dataclass(frozen=True)
class Settings:
    """Their meanings and defaults are in conf/algo/glimpse.yaml."""

    glimpses: Annotated[Count, Le(64)]
    size: Annotated[Count, Le(64)] | None
    scales: Annotated[Count, Le(6)] | None
    random: bool
    location_std: Positive
    policy_weight: Positive
    hidden: Annotated[Count, Le(8192)]


class Looks(NamedTuple):
    logits: Tensor  # [T, B, classes] after each glimpse. The last are the answer
    locations: Tensor  # [T, B, 2]
    log_probs: Tensor  # [T, B] of the locations
    baselines: Tensor  # [T, B] the reward expected before each


class RecurrentAttention(nn.Module):
    log_std: Tensor

    def __init__(self, shape: tuple[int, ...], classes: int, settings: Settings) -> None:
        super().__init__()
        self.settings, hidden, is_small = settings, settings.hidden, max(shape[1:]) <= SMALL_IMAGE
        self.sensor = Sensor(shape, settings.size or (8 if is_small else 12), settings.scales or (1 if is_small else 3))
        self.what, self.where = (_two_layers(width, hidden) for width in (self.sensor.features, 2))
        self.see, self.remember = nn.Linear(hidden, hidden), nn.Linear(hidden, hidden)
        self.norm = nn.LayerNorm(hidden)  # not in the paper: without it the state grows with each glimpse
        self.locator, self.baseline = nn.Linear(hidden, 2), nn.Linear(hidden, 1)
        self.classifier = nn.Linear(hidden, classes)
        self.register_buffer("log_std", (2 * settings.location_std / torch.tensor(shape[1:])).log(), persistent=False)

    def forward(self, pixels: Tensor, noise: Tensor) -> Looks:
        """`noise` [T, B, 2] is standard normal. With zeros it looks where its policy is centred."""
        images = pixels / 255
        state = images.new_zeros(images.shape[0], self.settings.hidden)
        steps = []
        for draw in noise.unbind():
            policy = Gaussian((LOCATOR_GAIN * self.locator(state)).tanh(), self.log_std)
            location = (draw / 2**0.5).erf() if self.settings.random else policy.sample(draw).detach()  # erf: uniform
            baseline = self.baseline(state.detach()).squeeze(1)
            glimpse = (self.what(self.sensor(images, location)) + self.where(location.clamp(-1, 1))).relu()
            state = self.norm(self.remember(state) + self.see(glimpse)).relu()
            steps.append((state, location, policy.log_prob(location), baseline))
        states, *rest = (torch.stack(column) for column in zip(*steps, strict=True))
        return Looks(self.classifier(states), *rest)

    def loss(self, batch: Batch) -> Loss:
        looks, labels = self(batch.observations["pixels"], batch.observations["noise"]), batch.actions
        # The paper asks only after the last glimpse. Asking after each but the first, which is blind, learns sooner.
        logits = looks.logits[1:] if self.settings.glimpses > 1 else looks.logits
        classifier = functional.cross_entropy(logits.mT, labels.expand(len(logits), -1), reduction="none").mean(0)
        is_right = (logits[-1].argmax(1) == labels).float()
        rewards = functional.pad(is_right[None], (0, 0, self.settings.glimpses - 1, 0))  # after the last glimpse
        goes_on = torch.zeros_like(rewards, dtype=torch.bool)
        returns = rewards_to_go(rewards, Ends(goes_on, goes_on), gamma=1.0)
        locator = policy_gradient_loss(looks.log_probs, returns - looks.baselines).sum(0)
        baseline = value_loss(looks.baselines, returns).mean(0)
        return Loss(
            classifier if self.settings.random else classifier + self.settings.policy_weight * locator + baseline,
            {"loss/classifier": classifier, "loss/policy": locator, "loss/value": baseline, "train/accuracy": is_right},
        )


def _two_layers(width: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, (hidden + 1) // 2), nn.ReLU(), nn.Linear((hidden + 1) // 2, hidden))
