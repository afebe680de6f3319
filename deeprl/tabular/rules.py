"""The update rules that learn from experience (Sutton and Barto, chapters 2, 5 and 6), compiled by numba.

Each is written once: a table's sampler, a live environment, a file of episodes and the bandits all call these.
The loops are in this file too, as numba's cache notices a change only in the file of the function it compiled.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.random import Generator

from deeprl.interfaces import Array
from deeprl.runtime.compiling import cached

FOLLOW, MC_PREDICTION, TD_PREDICTION, MC_CONTROL, MC_OFF_POLICY, SARSA, EXPECTED_SARSA, Q_LEARNING = range(8)
EPSILON, NOISE, UCB = range(3)
NOISE_DRAWS = 8  # to estimate the expectation under noisy exploration, which has no formula


def compiled[F: Callable[..., Any]](function: F) -> F:
    """An entry from Python. Nothing here allocates, so counting references to the arrays would be pure cost."""
    return cached(no_cfunc_wrapper=True, _nrt=False)(function)


def shared[F: Callable[..., Any]](function: F) -> F:
    """Plain Python, which is compiled into the entries that call it."""
    return register_jitable(error_model="numpy", _nrt=False, forceinline=True)(function)


class Rule(NamedTuple):
    method: int  # up to TD_PREDICTION it follows `Learner.policy`, and after that its own Q-values
    gamma: float = 1.0
    lr: float = 0.0  # 0 for a step of 1 / visits ** lr_power
    lr_power: float = 1.0
    first_visit: bool = True
    exploration: int = EPSILON
    amount_start: float = 0.0  # epsilon, the noise's deviation or UCB's weight: from this...
    amount_end: float = 0.0  # ...to this...
    amount_steps: int = 1  # ...over these steps
    exploring_starts: bool = False


class Learner(NamedTuple):
    """The tables, and the running episode."""

    v: Array  # [states]
    v_visits: Array
    q: Array  # [states, actions]
    q_visits: Array
    q_changed: Array  # the step at which each last did
    legal: Array
    policy: Array
    first: Array  # [states, actions + 1] scratch: when the episode first took each action, and first was in the state
    states: Array  # [longest episode + 1]
    actions: Array
    rewards: Array
    chances: Array  # of each action taken
    clock: Array  # the steps in all, and in this episode


def new_learner(states: int, actions: int, longest: int, initial_value: float = 0.0) -> Learner:
    shape, steps = (states, actions), longest + 1
    return Learner(
        v=np.full(states, initial_value),
        v_visits=np.zeros(states),
        q=np.full(shape, initial_value),
        q_visits=np.zeros(shape),
        q_changed=np.zeros(shape, np.int64),
        legal=np.ones(shape, bool),
        policy=np.zeros(shape),
        first=np.zeros((states, actions + 1), np.int64),
        states=np.zeros(steps, np.int64),
        actions=np.zeros(steps, np.int64),
        rewards=np.zeros(steps),
        chances=np.zeros(steps),
        clock=np.zeros(2, np.int64),
    )


# Choosing


@shared
def amount(rule: Rule, step: int) -> float:
    return rule.amount_start + (rule.amount_end - rule.amount_start) * min(1.0, step / rule.amount_steps)


@shared
def greatest(q: Array, legal: Array, state: int) -> tuple[float, int, int]:
    """The best value, how many legal actions have it, and how many are legal."""
    best, ties, options = -np.inf, 0, 0
    for action in range(q.shape[1]):
        if legal[state, action]:
            options += 1
            if q[state, action] > best:
                best, ties = q[state, action], 0
            ties += q[state, action] == best
    return best, ties, options


@shared
def explore(
    q: Array, visits: Array, legal: Array, state: int, kind: int, size: float, step: int, rng: Generator
) -> int:
    """The legal action with the best score. Ties are broken at random."""
    at_random = kind == EPSILON and size > 0 and rng.random() < size
    best, ties, chosen = -np.inf, 0, 0
    for action in range(q.shape[1]):
        if legal[state, action]:
            score = 0.0 if at_random else q[state, action]
            if kind == NOISE:
                score += size * rng.standard_normal()
            elif kind == UCB:
                score += size * np.sqrt(np.log(step + 1) / visits[state, action]) if visits[state, action] else np.inf
            if score > best:
                best, ties = score, 0
            if score == best:
                ties += 1
                if ties == 1 or rng.random() * ties < 1:
                    chosen = action
    return chosen


@shared
def choose(learner: Learner, rule: Rule, t: int, rng: Generator) -> None:
    """The action for step t of the episode."""
    state, q, legal = learner.states[t], learner.q, learner.legal
    if rule.method <= TD_PREDICTION:
        total = 0.0
        for action in range(q.shape[1]):
            chance = learner.policy[state, action] * legal[state, action]
            total += chance
            if chance > 0 and rng.random() * total < chance:
                learner.actions[t] = action
        return
    size = 1.0 if rule.exploring_starts and t == 0 else amount(rule, learner.clock[0])
    action = explore(q, learner.q_visits, legal, state, rule.exploration, size, learner.clock[0], rng)
    learner.actions[t] = action
    if rule.method == MC_OFF_POLICY:
        best, ties, options = greatest(q, legal, state)
        learner.chances[t] = size / options + (1 - size) * (q[state, action] == best) / ties


# Learning


@shared
def step_size(rule: Rule, visits: float, weight: float) -> float:
    """Constant, or shrinking with the visits. With `lr_power` 1 that makes an estimate its targets' average."""
    if rule.lr:
        return min(1.0, rule.lr * weight)
    return weight / visits if rule.lr_power == 1 else (weight / visits) ** rule.lr_power


@shared
def update_q(learner: Learner, rule: Rule, state: int, action: int, target: float, weight: float) -> None:
    q, visits = learner.q, learner.q_visits
    visits[state, action] += weight
    if target != q[state, action]:
        q[state, action] += step_size(rule, visits[state, action], weight) * (target - q[state, action])
        learner.q_changed[state, action] = learner.clock[0]


@shared
def update_v(v: Array, visits: Array, rule: Rule, state: int, target: float) -> None:
    visits[state] += 1
    v[state] += step_size(rule, visits[state], 1.0) * (target - v[state])


@shared
def bootstrap(learner: Learner, rule: Rule, t: int, rng: Generator) -> float:
    """What each method takes the rest of the episode to be worth, from step t on."""
    state, q, legal = learner.states[t], learner.q, learner.legal
    if rule.method <= TD_PREDICTION:
        return learner.v[state]  # type: ignore[no-any-return]
    if rule.method in (SARSA, MC_CONTROL):
        return q[state, learner.actions[t]]  # type: ignore[no-any-return]
    if rule.method == MC_OFF_POLICY:
        best, _, options = greatest(q, learner.q_visits, state)
        return best if options else 0.0
    best, _, options = greatest(q, legal, state)
    if rule.method != EXPECTED_SARSA:
        return best
    size, total = amount(rule, learner.clock[0]), 0.0
    if rule.exploration == EPSILON:
        for action in range(q.shape[1]):
            total += q[state, action] * legal[state, action]
        return (1 - size) * best + size * total / options
    for _ in range(NOISE_DRAWS):
        total += q[state, explore(q, learner.q_visits, legal, state, rule.exploration, size, learner.clock[0], rng)]
    return total / NOISE_DRAWS


@shared
def monte_carlo(learner: Learner, rule: Rule, length: int, rest: float) -> None:
    """Returns are summed backwards, starting from the value of the `rest` of an episode that was cut off."""
    states, actions, first, q = learner.states, learner.actions, learner.first, learner.q
    for t in range(length - 1, -1, -1):
        first[states[t], actions[t]] = first[states[t], -1] = t
    total, ratio = rest, 1.0
    for t in range(length - 1, -1, -1):
        state, action = states[t], actions[t]
        total = learner.rewards[t] + rule.gamma * total
        if rule.method == MC_OFF_POLICY:
            # Weighted importance sampling: a return counts by how likely the greedy policy was to go on as it did.
            # That policy is greedy among the actions that have an estimate, or one that never gets any would stay best.
            update_q(learner, rule, state, action, total, ratio)
            best, ties, _ = greatest(q, learner.q_visits, state)
            ratio *= (q[state, action] == best) / ties / learner.chances[t]
            if ratio == 0:
                return
            continue
        if not rule.first_visit or first[state, action] == t:
            update_q(learner, rule, state, action, total, 1.0)
        if not rule.first_visit or first[state, -1] == t:
            update_v(learner.v, learner.v_visits, rule, state, total)


@shared
def begin(learner: Learner, rule: Rule, state: int, rng: Generator) -> None:
    learner.states[0], learner.clock[1] = state, 0
    choose(learner, rule, 0, rng)


@shared
def observe(
    learner: Learner, rule: Rule, reward: float, state: int, terminated: bool, ended: bool, rng: Generator
) -> None:
    """Learn from what the last action led to, and choose the next."""
    t = learner.clock[1]
    learner.clock[0] += 1
    learner.clock[1] = t + 1
    learner.rewards[t], learner.states[t + 1] = reward, state
    chooses_first = rule.method in (SARSA, MC_CONTROL)  # their targets need the next action
    if chooses_first and not terminated:
        choose(learner, rule, t + 1, rng)
    is_monte_carlo = rule.method in (MC_PREDICTION, MC_CONTROL, MC_OFF_POLICY)
    if rule.method != FOLLOW and (ended or not is_monte_carlo):
        rest = 0.0 if terminated else bootstrap(learner, rule, t + 1, rng)
        if is_monte_carlo:
            monte_carlo(learner, rule, t + 1, rest)
        elif rule.method == TD_PREDICTION:
            update_v(learner.v, learner.v_visits, rule, learner.states[t], reward + rule.gamma * rest)
        else:
            target = reward + rule.gamma * rest
            update_q(learner, rule, learner.states[t], learner.actions[t], target, 1.0)
    if not chooses_first and not ended:
        choose(learner, rule, t + 1, rng)


# Sources of experience


class Sampler(NamedTuple):
    """A `Model`, ready to draw from."""

    offsets: Array  # [states * actions + 1] where each pair's outcomes begin
    chances: Array
    successors: Array
    rewards: Array
    ends: Array
    observed: Array
    starts: Array  # [states] cumulative chances
    state: Array  # [1] the present one, or -1 between episodes


@shared
def first_above(ascending: Array, value: float) -> int:
    """As `np.searchsorted`, which takes a second to compile."""
    low, high = 0, len(ascending) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if ascending[middle] > value else (middle + 1, high)
    return low


@compiled
def play_table(
    learner: Learner, rule: Rule, table: Sampler, until: int, finished: Array, rng: Generator, world: Generator
) -> int:
    """Up to step `until`, or until `finished` is full of (step, return, length). Returns how many rows it filled."""
    state, count, clock = table.state[0], 0, learner.clock
    while clock[0] < until and count < len(finished):
        if state < 0:
            state = first_above(table.starts, world.random() * table.starts[-1])
            begin(learner, rule, table.observed[state], rng)
        pair = state * learner.q.shape[1] + learner.actions[clock[1]]
        outcome, left = table.offsets[pair], world.random()
        while left >= table.chances[outcome] and outcome + 1 < table.offsets[pair + 1]:
            left -= table.chances[outcome]
            outcome += 1
        state, terminated = table.successors[outcome], table.ends[outcome]
        ended = terminated or clock[1] + 2 == len(learner.states)
        observe(learner, rule, table.rewards[outcome], table.observed[state], terminated, ended, rng)
        if ended:
            total = 0.0
            for t in range(clock[1]):
                total += learner.rewards[t]
            finished[count, 0], finished[count, 1], finished[count, 2] = clock[0], total, clock[1]
            state, count = -1, count + 1
    table.state[0] = state
    return count


@compiled
def read_episodes(learner: Learner, rule: Rule, states: Array, actions: Array, rewards: Array, last: Array) -> None:
    """Rows of recorded episodes, where `last` marks each one's end."""
    t = 0
    for row in range(len(states)):
        learner.states[t], learner.actions[t], learner.rewards[t] = states[row], actions[row], rewards[row]
        t += 1
        if last[row]:
            monte_carlo(learner, rule, t, 0.0)
            t = 0


@compiled
def pull(learner: Learner, rule: Rule, means: Array, rng: Generator, world: Generator) -> tuple[float, float]:
    """One pull on each bandit. Returns the mean reward, and the share of pulls on a best arm."""
    q, visits, legal, step = learner.q, learner.q_visits, learner.legal, learner.clock[0]
    total, optimal = 0.0, 0
    for bandit in range(len(means)):
        arm = explore(q, visits, legal, bandit, rule.exploration, amount(rule, step), step, rng)
        reward = means[bandit, arm] + world.standard_normal()
        update_q(learner, rule, bandit, arm, reward, 1.0)
        total += reward
        optimal += means[bandit, arm] == greatest(means, legal, bandit)[0]
    learner.clock[0] += 1
    return total / len(means), optimal / len(means)
