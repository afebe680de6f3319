"""Dynamic programming (Sutton and Barto, chapter 4). A policy is the chance of each action, [states, actions]."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from deeprl.errors import UserError
from deeprl.interfaces import Array
from deeprl.tabular.model import Model

TIE = 1e-9  # values this close, relative to their size, are equal
Namer = Callable[[int], str]


def action_values(model: Model, values: Array, gamma: float) -> Array:
    """q(s, a) = r(s, a) + gamma * sum of p(s' | s, a) * v(s')"""
    q: Array = model.expected_rewards + (model.transitions @ (gamma * values)).reshape(model.shape)
    return q


def expectation_backup(model: Model, values: Array, gamma: float, policy: Array) -> Array:
    backed_up: Array = np.einsum("sa,sa->s", policy, action_values(model, values, gamma))
    return backed_up


def optimality_backup(model: Model, values: Array, gamma: float) -> Array:
    return best(action_values(model, values, gamma), model.legal)


def best(q: Array, legal: Array) -> Array:
    columns = (q if legal.all() else np.where(legal, q, -np.inf)).T
    values: Array = functools.reduce(np.maximum, columns)  # `max` along a short last axis is ten times slower
    return values


def policy_values(model: Model, policy: Array, gamma: float) -> Array:
    """The Bellman equation of a policy is linear: (I - gamma * P) v = r."""
    return _solve(model.under(policy), gamma, (policy * model.expected_rewards).sum(1))


def visits(model: Model, policy: Array, gamma: float) -> Array:
    """The expected discounted number of visits to each state in an episode."""
    return _solve(model.under(policy).T, gamma, model.start)


def _solve(moves: sparse.sparray, gamma: float, terms: Array) -> Array:
    solution: Array = spsolve(sparse.csc_array(sparse.eye_array(len(terms)) - gamma * moves), terms)
    return solution


def uniform(allowed: Array) -> Array:
    policy: Array = allowed / allowed.sum(1, keepdims=True)
    return policy


def greedy_actions(q: Array, legal: Array) -> Array:
    """Whether each action is a best one."""
    values = best(q, legal)[:, None]
    ties: Array = legal & (q >= values - TIE * np.abs(values))
    return ties


def deterministic(model: Model, ties: Array) -> Array:
    """One of the tied actions in each state, and where it can, one that leads nearer to the episode's end.

    Without a discount, walking into a wall for ever can tie with walking to the goal.
    """
    steps = model.steps_to_end(uniform(ties))
    nearer = (model.chances > 0) & (model.ends | (steps[model.successors] < steps[model.pairs // model.shape[1]]))
    progress = np.bincount(model.pairs, model.chances * nearer, ties.size).reshape(model.shape)
    policy: Array = np.eye(model.shape[1])[(ties * (1 + progress)).argmax(1)]
    return policy


def check_ends(model: Model, policy: Array, gamma: float, name: Namer, whose: str, among: Array | bool = True) -> None:
    """Without a discount, a return is defined only if the episode ends."""
    if gamma == 1 and (endless := np.isinf(model.steps_to_end(policy)) & among).any():
        raise never_ends(f"from state {name(int(endless.argmax()))} {whose} never ends the episode")


def check_bounded(model: Model, values: Array, gamma: float, name: Namer) -> None:
    """If greedy actions stay among states whose values all rise, they will rise for ever."""
    if gamma == 1:
        q = action_values(model, values, gamma)
        rising = best(q, model.legal) - values > TIE * (1 + np.abs(values))
        policy = np.eye(model.shape[1])[greedy_actions(q, model.legal).argmax(1)]
        if (endless := np.isinf(model.steps_to_end(policy, or_reach=~rising))).any():
            raise never_ends(f"from state {name(int(endless.argmax()))} the best policy earns rewards without end")


def never_ends(cause: str) -> UserError:
    return UserError(f"With algo.gamma=1 the values are not defined: {cause}. Use a discount, such as algo.gamma=0.99.")
