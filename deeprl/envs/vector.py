"""Copies of a Gymnasium environment stepped together, in this process or in workers."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

import gymnasium
import numpy as np

from deeprl.envs.copy import Copy, Outcome
from deeprl.errors import UserError
from deeprl.interfaces import Array, Arrays, Meanwhile, Step

Make = Callable[[int], gymnasium.Env[Any, Any]]  # by the number of the copy


class Host(Protocol):
    """Where the copies live."""

    def call(self, method: str, arguments: Mapping[int, Any], meanwhile: Meanwhile = None) -> dict[int, Any]:
        """Call a method of `Copy` on these copies, each with its own argument."""

    def close(self) -> None: ...


def blame(error: Exception, copy: int) -> Exception:
    """The error, saying which copy it came from."""
    if isinstance(error, UserError):
        return UserError(f"Environment copy {copy}: {str(error).rstrip('.')}.")
    error.add_note(f"Raised in environment copy {copy}.")
    return error


class InProcess:
    """A `Host`."""

    def __init__(self, make: Make, indices: Iterable[int], use_mask: bool) -> None:
        self.copies: dict[int, Copy] = {}
        try:
            for index in indices:
                self.copies[index] = Copy(functools.partial(make, index), use_mask)
        except BaseException:
            self.close()
            raise

    def call(self, method: str, arguments: Mapping[int, Any], meanwhile: Meanwhile = None) -> dict[int, Any]:
        if meanwhile:
            meanwhile()
        function, results = getattr(Copy, method), {}
        for index, argument in arguments.items():
            try:
                results[index] = function(self.copies[index], argument)
            except Exception as error:
                raise blame(error, index) from error.__cause__
        return results

    def close(self) -> None:
        while self.copies:
            self.copies.popitem()[1].close()


class Vector:
    """An `Env`. Its `spaces` are known after the first `reset`, which shows whether there is an action mask."""

    action_names: tuple[str, ...] = ()

    def __init__(self, open_host: Callable[[], Host], copies: int) -> None:
        self.open_host, self.copies = open_host, copies
        self.host: Host | None = None
        self.latest: list[Arrays] = [{}] * copies

    def describe(self) -> str:
        shapes = ", ".join("x".join(map(str, part.shape or part.sizes)) + f" {part.kind}" for part in self.spaces.parts)
        actions = self.spaces.actions
        mask = ", action mask in use (env.action_mask=false ignores it)" if self.spaces.masked else ""
        return f"observes {shapes}; {actions.kind} actions ({actions.outputs}){mask}"

    def reset(self, seeds: Mapping[int, int]) -> Arrays:
        for index, (observation, spaces) in self._call("reset", seeds).items():
            self.latest[index], self.spaces = observation, spaces
        return self.wake()

    def wake(self) -> Arrays:
        """An idle copy has simply waited."""
        observations = {name: np.array([one[name] for one in self.latest]) for name in self.latest[0]}
        try:
            self.spaces.check_values(observations)
        except UserError:
            self._find_fault(enumerate(self.latest))
        return observations

    def step(self, actions: Array, active: Array | None = None, meanwhile: Meanwhile = None) -> Step:
        decoded = self.spaces.actions.decode(actions)
        by_copy = dict(enumerate(decoded))
        if active is not None:
            by_copy = {index: action for index, action in by_copy.items() if active[index]}
        outcomes: dict[int, Outcome] = self._call("step", by_copy, meanwhile)
        scores, terminated, ended = np.zeros(self.copies), np.zeros(self.copies, bool), np.zeros(self.copies, bool)
        finals, reports = {}, {}
        for index, outcome in outcomes.items():
            self.latest[index], scores[index] = outcome.observation, outcome.reward
            if outcome.ended:
                terminated[index], ended[index] = outcome.terminated, True
                if outcome.final is not None:
                    finals[index] = outcome.final
                if outcome.report:
                    reports[index] = outcome.report
        self._find_fault(finals.items())
        return Step(self.wake(), scores.astype(np.float32), scores, terminated, ended, finals, reports)

    def _find_fault(self, observations: Iterable[tuple[int, Arrays]]) -> None:
        for index, observation in observations:
            try:
                self.spaces.check_values(observation)
            except UserError as error:
                raise blame(error, index) from None

    def render(self) -> Array | None:
        picture: Array | None = self._call("render", {0: None})[0]
        return picture

    def _call(self, method: str, arguments: Mapping[int, Any], meanwhile: Meanwhile = None) -> dict[int, Any]:
        self.host = self.host or self.open_host()
        return self.host.call(method, arguments, meanwhile)

    def close(self) -> None:
        """A `reset` opens new instances."""
        host, self.host = self.host, None
        if host is not None:
            host.close()
