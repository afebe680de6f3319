"""Monte Carlo tree search with the policy as its prior, and leaves judged by the value network and by rollouts.

Lines that are played to the game's end are also proven (Winands et al. 2008), so a forced win or loss is never averaged
away.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Le

from deeprl.alphago.games import Game, Position, sign
from deeprl.alphago.learner import NETWORKS, AlphaGo
from deeprl.alphago.players import Choices, RolloutPlayer, consult
from deeprl.interfaces import Array
from deeprl.ops.distributions import ILLEGAL
from deeprl.ranges import Count, Fraction, Positive

DOUBT = 4  # the policy counts as many votes as there are moves, against these that are spread evenly over them
UNTRIED_PENALTY = 0.1  # an untried move is taken to be this much worse than its position


@dataclass(frozen=True)
class SearchSettings:
    """Their meanings and defaults are in conf/algo/alphago.yaml."""

    simulations: Annotated[Count, Le(100_000)]
    leaves: Count
    rollout_weight: Fraction
    exploration: Positive
    prior: Literal["imitation", "self_play", "both"]
    temperature: Positive
    resign_below: Fraction


class Node:
    """A position, and for each of its moves P, N and W in the paper's terms. Values are its mover's."""

    def __init__(self, game: Game, position: Position) -> None:
        self.position, self.is_open, self.can_draw = position, False, False
        self.children: dict[int, Node] = {}
        self.proven = game.outcome(position) * sign(position.move_number()) if position.is_terminal() else None

    def open(self, moves: Array, priors: Array, value: float) -> None:
        self.moves, self.priors, self.value, self.is_open = moves, priors, value, True
        self.visits, self.totals, self.proofs = np.zeros(len(moves)), np.zeros(len(moves)), np.full(len(moves), np.nan)
        self.finished = 0  # simulations through it, whose mean is `value`

    @property
    def worth(self) -> float:
        return self.at_least(self.value)

    def at_least(self, value: float) -> float:
        """An estimate, as far as the proofs allow it."""
        return self.proven if self.proven is not None else max(value, 0.0) if self.can_draw else value

    def prove(self, branch: int, outcome: float) -> None:
        self.proofs[branch] = outcome
        self.can_draw |= outcome == 0
        if outcome == 1 or not np.isnan(self.proofs).any():
            self.proven = float(np.nanmax(self.proofs))

    def select(self, exploration: float) -> int:
        """The highest Q + u, among the moves that are not proven yet."""
        means = np.where(self.visits, self.totals / np.maximum(self.visits, 1), self.value - UNTRIED_PENALTY)
        scores = means + exploration * math.sqrt(self.visits.sum() + 1) * self.priors / (1 + self.visits)
        return int(np.where(np.isnan(self.proofs), scores, -math.inf).argmax())

    def best(self) -> int:
        """The most visited move, unless a proven one is better."""
        allowed = np.isnan(self.proofs) if self.proven is None else self.proofs == self.proven
        branch = np.where(allowed, self.visits + self.priors, -1).argmax()
        # Only a clear lead is worth a sure draw: N values within [-1, 1] sum with a deviation of at most sqrt(N).
        if self.proven is None and self.can_draw and self.totals[branch] <= 2 * math.sqrt(self.visits[branch]):
            branch = (self.proofs == 0).argmax()
        return int(self.moves[branch])


Path = list[tuple[Node, int]]


class Search:
    """A `Player`. The leaves of all its positions' trees are evaluated in one batch."""

    def __init__(self, game: Game, model: AlphaGo, settings: SearchSettings, generator: np.random.Generator) -> None:
        self.game, self.settings, self.generator = game, settings, generator
        names = NETWORKS[:2] if settings.prior == "both" else (settings.prior,)
        self.policies, self.judge = [model.network(name) for name in names], model.network("value")
        self.rollouts = RolloutPlayer(game, generator, model.rollouts.factors())

    def choose(self, positions: Sequence[Position]) -> Choices:
        return [(root.best(), root.worth) for root in self.trees(positions)]

    def trees(self, positions: Sequence[Position]) -> list[Node]:
        roots, settings = [Node(self.game, position) for position in positions], self.settings
        self._evaluate(roots)
        while growing := [root for root in roots if root.finished < settings.simulations and root.proven is None]:
            # Leaves that are chosen together cannot learn from each other, so a small search takes fewer at a time.
            most = min(settings.leaves, math.ceil(settings.simulations / 16))
            leaves: dict[Node, Path] = {}
            for root in growing:
                self._gather(root, min(most, settings.simulations - root.finished), leaves)
            if leaves:
                self._evaluate(list(leaves))
            for leaf, path in leaves.items():
                _back_up(path, leaf, leaf.worth)
        return roots

    def _gather(self, root: Node, count: int, leaves: dict[Node, Path]) -> None:
        """Until its leaf is evaluated, a path counts as lost, which steers the next one elsewhere."""
        for _ in range(count):
            node, path = root, []
            while node.is_open and node.proven is None:
                branch = node.select(self.settings.exploration)
                if branch not in node.children:
                    node.children[branch] = Node(self.game, node.position.child(int(node.moves[branch])))
                path.append((node, branch))
                node = node.children[branch]
            if node in leaves or node is root:
                return
            for parent, branch in path:
                parent.visits[branch] += 1
                parent.totals[branch] -= 1
            if node.proven is None:
                leaves[node] = path
            else:
                _back_up(path, node, node.proven)

    def _evaluate(self, leaves: list[Node]) -> None:
        game, settings, positions = self.game, self.settings, [leaf.position for leaf in leaves]
        points, signs = game.observe(positions)
        turns = self.generator.integers(len(game.symmetries[0]), size=len(leaves))
        seen = game.turned(points, turns), -signs * game.komi
        opinions = {network: consult(network, *seen) for network in dict.fromkeys([*self.policies, self.judge])}
        log_probs = np.logaddexp.reduce([opinions[policy][0] for policy in self.policies])  # a sum of probabilities
        values = opinions[self.judge][1]
        if settings.rollout_weight:
            values = values + settings.rollout_weight * (self.rollouts.outcomes(positions) - values)
        log_probs = np.take_along_axis(log_probs, game.symmetries[1][turns], 1)
        for leaf, scores, value in zip(leaves, log_probs, values.tolist(), strict=True):
            moves = np.flatnonzero(scores > ILLEGAL / 2)
            priors = np.exp((scores[moves] - scores.max()) / settings.temperature)
            priors = (len(moves) * priors / priors.sum() + DOUBT / len(moves)) / (len(moves) + DOUBT)
            leaf.open(moves, priors, value)
            for branch in game.may_end(leaf.position, moves):
                if (end := Node(game, leaf.position.child(int(moves[branch])))).proven is not None:
                    leaf.prove(branch, -end.proven)


def _back_up(path: Path, node: Node, value: float) -> None:
    for parent, branch in reversed(path):
        value = -value
        parent.totals[branch] += 1 + value
        parent.finished += 1
        parent.value += (value - parent.value) / (parent.finished + 1)
        if node.proven is not None:
            parent.prove(branch, -node.proven)
        node, value = parent, parent.at_least(value)
