"""An environment's dynamics as arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from deeprl.interfaces import Array


@dataclass(frozen=True)
class Model:
    """Each outcome of each state and action, in the order of `pairs`. The same outcome may be listed twice."""

    pairs: Array  # [outcomes] state * actions + action
    chances: Array
    successors: Array
    rewards: Array
    ends: Array
    start: Array  # [states] the chance of beginning there
    legal: Array  # [states, actions]
    observed: Array  # [states] the observation that each shows. Blackjack's "21" hides whether it is a natural

    @property
    def shape(self) -> tuple[int, int]:
        return self.legal.shape

    @cached_property
    def expected_rewards(self) -> Array:
        """r(s, a)"""
        return np.bincount(self.pairs, self.chances * self.rewards, self.legal.size).reshape(self.shape)

    @cached_property
    def ending(self) -> Array:
        """The chance that (s, a) ends the episode."""
        return np.bincount(self.pairs, self.chances * self.ends, self.legal.size).reshape(self.shape)

    @cached_property
    def transitions(self) -> sparse.csr_array:
        """p(s' | s, a) as [states * actions, states], without the outcomes that end the episode."""
        on = ~self.ends & (self.chances > 0)
        where = (self.pairs[on], self.successors[on])
        return sparse.csr_array((self.chances[on], where), shape=(self.legal.size, len(self.legal)))

    def under(self, policy: Array) -> sparse.csr_array:
        """p(s' | s), given the chance of each action in each state."""
        states, actions = np.nonzero(policy)
        where = (states, states * self.shape[1] + actions)
        return sparse.csr_array((policy[states, actions], where), shape=(len(policy), policy.size)) @ self.transitions

    def reachable(self, policy: Array | None = None) -> Array:
        """The states in which an agent can come to act."""
        moves = self.under(self.legal * 1.0 if policy is None else policy)
        return np.isfinite(_distances(moves, self.start > 0))

    def steps_to_end(self, policy: Array, or_reach: Array | bool = False) -> Array:
        """From each state, the fewest steps in which this policy can end the episode; infinite if it cannot."""
        return _distances(self.under(policy).T, np.logical_or((policy * self.ending).any(1), or_reach))

    @cached_property
    def terminal(self) -> Array:
        """The states that are only ever entered as an episode ends. Whatever their rows say, they are worth 0."""
        entered = np.zeros(len(self.legal), bool)
        entered[self.successors[self.ends & (self.chances > 0)]] = True
        terminal: Array = entered & ~self.reachable()
        return terminal


def _distances(graph: sparse.sparray, sources: Array) -> Array:
    if not sources.any():
        return np.full(len(sources), np.inf)
    graph = sparse.csr_array(graph)
    graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    distances: Array = csgraph.dijkstra(graph, indices=np.flatnonzero(sources), unweighted=True, min_only=True)
    return distances
