"""Playing episodes on environments of their own, to score a policy."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from deeprl.envs.source import Source
from deeprl.interfaces import Arrays, Env, Evaluation, Policy
from deeprl.ops.distributions import EpsilonGreedy, draw_noise, masked
from deeprl.runtime.streams import Stream, derive, generator, own_globals
from deeprl.runtime.transfer import to_device
from deeprl.settings import EvalSettings
from deeprl.spaces import MASK


@dataclass(frozen=True)
class Evaluator:
    source: Source
    settings: EvalSettings
    seed: int
    device: torch.device
    threads: int

    def __call__(self, policy: Policy, step: int, interrupted: Callable[[], bool]) -> Evaluation | None:
        """Its randomness depends on the run's seed and `step` alone."""
        episodes = self.settings.episodes
        if not episodes:
            return None
        copies = math.ceil(episodes / math.ceil(episodes / self.source.settings.num_envs))  # evenly loaded
        with own_globals(), contextlib.closing(self.source.copies(copies, self.threads)) as env:
            return self._play(env, policy, step, interrupted)

    def _play(self, env: Env, policy: Policy, key: int, interrupted: Callable[[], bool]) -> Evaluation | None:
        # Each copy owes a fixed number: the first episodes to finish would be the short ones.
        owed = np.bincount(np.arange(self.settings.episodes) % env.copies)
        noise = generator(self.seed, Stream.EVALUATION, key)

        def reset(copies: list[int]) -> Arrays:
            return env.reset({copy: derive(self.seed, Stream.EVALUATION, key, copy, owed[copy]) for copy in copies})

        observations = reset(list(range(env.copies)))
        result = Evaluation([], [])
        reports: list[dict[str, float]] = []
        returns, lengths = np.zeros(env.copies), np.zeros(env.copies, np.int64)
        while (active := owed > 0).any():
            if interrupted():
                return None
            step = env.step(self._act(env, policy, observations, noise), active)
            observations = step.observations
            returns += step.scores
            lengths += 1
            over = active & (step.ended | (lengths >= self.settings.max_steps))
            if over.any():
                result.returns += returns[over].tolist()
                result.lengths += lengths[over].tolist()
                reports += step.reports.values()
                returns[over] = lengths[over] = 0
                owed -= over
                if capped := np.flatnonzero(over & ~step.ended).tolist():
                    result.capped += len(capped)
                    observations = reset(capped)
        result.reports = mean_reports(reports)
        return result

    def _act(self, env: Env, policy: Policy, observations: Arrays, generator: torch.Generator) -> np.ndarray:
        noise = draw_noise(env.spaces.actions, 2, env.copies, generator=generator).to(self.device)
        with torch.inference_mode():
            tensors = to_device(observations, self.device)
            distribution = policy.distribution(tensors)
            actions = distribution.sample(noise[0]) if self.settings.sample else distribution.mode()
            if self.settings.epsilon and env.spaces.actions.kind == "Discrete":
                chosen = torch.nn.functional.one_hot(actions, env.spaces.actions.outputs).float()
                actions = EpsilonGreedy(masked(chosen, tensors.get(MASK)), self.settings.epsilon).sample(noise[1])
        return actions.cpu().numpy()


def mean_reports(reports: list[dict[str, float]]) -> dict[str, float]:
    """Each number's mean over the episodes that gave it."""
    names = {name for report in reports for name in report}
    return {name: float(np.mean([one[name] for one in reports if name in one])) for name in sorted(names)}
