"""The types of the tabular methods' settings, and the `Rule` that they make. Meanings are in conf/algo."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Gt, Le

from deeprl.errors import UserError
from deeprl.ranges import Count, Fraction, NonNegative
from deeprl.tabular import rules

Step = Annotated[float, Gt(0), Le(1)]


@dataclass(frozen=True)
class Given:
    policy: str
    decimal: Literal["auto", "point", "comma"]


@dataclass(frozen=True)
class StepSize:
    lr: Step | None
    lr_power: Step
    initial_value: float

    def fields(self) -> dict[str, Any]:
        return {"lr": self.lr or 0.0, "lr_power": self.lr_power}


@dataclass(frozen=True)
class Exploration:
    exploration: Literal["greedy", "epsilon_greedy", "decaying_epsilon", "noise", "decaying_noise", "ucb"]
    epsilon: Fraction
    noise: NonNegative
    ucb_weight: NonNegative
    decay_steps: Count

    def fields(self) -> dict[str, Any]:
        kind, start, end = {
            "greedy": (rules.EPSILON, 0.0, 0.0),
            "epsilon_greedy": (rules.EPSILON, self.epsilon, self.epsilon),
            "decaying_epsilon": (rules.EPSILON, 1.0, self.epsilon),
            "noise": (rules.NOISE, self.noise, self.noise),
            "decaying_noise": (rules.NOISE, self.noise, 0.0),
            "ucb": (rules.UCB, self.ucb_weight, self.ucb_weight),
        }[self.exploration]
        return {"exploration": kind, "amount_start": start, "amount_end": end, "amount_steps": self.decay_steps}


def mc_prediction(gamma: Fraction, size: StepSize, visits: Literal["first", "every"]) -> rules.Rule:
    return rules.Rule(rules.MC_PREDICTION, gamma, first_visit=visits == "first", **size.fields())


def td_prediction(gamma: Fraction, size: StepSize) -> rules.Rule:
    return rules.Rule(rules.TD_PREDICTION, gamma, **size.fields())


def mc_control(
    gamma: Fraction,
    size: StepSize,
    explorer: Exploration,
    visits: Literal["first", "every"],
    method: Literal["exploring_starts", "epsilon_soft", "off_policy"],
) -> rules.Rule:
    rule = rules.Rule(rules.MC_CONTROL, gamma, first_visit=visits == "first", **size.fields())
    if method == "exploring_starts":
        return rule._replace(exploring_starts=True)
    rule = rule._replace(**explorer.fields())
    if method == "epsilon_soft":
        return rule
    if rule.exploration != rules.EPSILON:
        raise UserError("Importance sampling needs each action's chance: use algo.exploration=epsilon_greedy.")
    return rule._replace(method=rules.MC_OFF_POLICY)


def td_control(
    gamma: Fraction, size: StepSize, explorer: Exploration, target: Literal["sampled", "expected", "greedy"]
) -> rules.Rule:
    method = {"sampled": rules.SARSA, "expected": rules.EXPECTED_SARSA, "greedy": rules.Q_LEARNING}[target]
    return rules.Rule(method, gamma, **size.fields(), **explorer.fields())


def bandit(size: StepSize, explorer: Exploration) -> rules.Rule:
    return rules.Rule(rules.Q_LEARNING, **size.fields(), **explorer.fields())
