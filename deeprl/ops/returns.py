"""Returns. Time is the first axis, and one backward recursion gives them all."""

import torch
from torch import Tensor

from deeprl.interfaces import Ends
from deeprl.ops.shapes import check_same_shape


def backward_sum(terms: Tensor, decays: Tensor) -> Tensor:
    """G[t] = terms[t] + decays[t] * G[t + 1], with nothing after the last step."""
    check_same_shape(terms, decays)
    *earlier, total = terms.unbind()
    sums = [total]
    for term, decay in zip(reversed(earlier), reversed(decays[:-1].unbind()), strict=True):
        total = torch.addcmul(term, decay, total)
        sums.append(total)
    return torch.stack(sums[::-1])


def _continuation(ends: Ends, gamma: float) -> tuple[Tensor, Tensor]:
    """What the next state's value counts for, and whether the next row carries this return on.

    This is where the two ways to stop differ: after a time limit the world goes on, only the record stops.
    """
    return gamma * ~ends.terminated, ~(ends.terminated | ends.ended)


def rewards_to_go(rewards: Tensor, ends: Ends, gamma: float) -> Tensor:
    """The discounted sum of the rewards from each step to the end of its episode."""
    discounts, goes_on = _continuation(ends, gamma)
    return backward_sum(rewards, discounts * goes_on)


def trajectory_returns(rewards: Tensor, ends: Ends, gamma: float) -> Tensor:
    """At each step, the return of its whole episode."""
    _, goes_on = _continuation(ends, gamma)
    follows = torch.cat([torch.zeros_like(goes_on[:1]), goes_on[:-1]])
    at_starts = rewards_to_go(rewards, ends, gamma) * ~follows
    return backward_sum(at_starts.flip(0), follows.flip(0).to(rewards.dtype)).flip(0)


def lambda_returns(rewards: Tensor, next_values: Tensor, ends: Ends, gamma: float, lam: float) -> Tensor:
    """G[t] = r[t] + gamma * ((1 - lambda) * V[t + 1] + lambda * G[t + 1]).

    Lambda 0 is the one-step target, and 1 the n-step return to the rollout's end. Less V[t], it is the
    generalised advantage estimate; with V = max Q, it is Peng's Q(lambda).
    """
    check_same_shape(rewards, next_values, *ends)
    discounts, goes_on = _continuation(ends, gamma)
    carried = lam * goes_on
    carried[-1].zero_()
    return backward_sum(rewards + discounts * (1 - carried) * next_values, discounts * carried)


def n_step_returns(rewards: Tensor, ends: Ends, gamma: float) -> tuple[Tensor, Tensor, Tensor]:
    """For windows [n, B]: the rewards' discounted sum, the bootstrap's discount, and the last step taken."""
    discounts, goes_on = _continuation(ends, gamma)
    last = goes_on[:-1].cumprod(0).sum(0)
    discount = discounts.cumprod(0).gather(0, last[None])[0]
    return backward_sum(rewards, discounts * goes_on)[0], discount, last
