"""From the `env` settings to copies of that environment."""

import dataclasses
import functools
from typing import Any

import gymnasium

from deeprl.envs import names
from deeprl.envs.atari import Atari, SingleAtari
from deeprl.envs.vector import Host, InProcess, Vector
from deeprl.envs.workers import Workers
from deeprl.errors import UserError
from deeprl.settings import EnvSettings

MOST_COPIES = 8192


class Source:
    def __init__(self, settings: EnvSettings) -> None:
        self.given = settings

    @functools.cached_property
    def origin(self) -> names.Game | names.Maker:
        """Looked up on first use: a trained agent acts without its environment."""
        return names.resolve(self.given.name)

    @functools.cached_property
    def settings(self) -> EnvSettings:
        """With the name in its one spelling, and the protocol that the typed name implied."""
        origin, sticky = self.origin, self.given.sticky_actions
        if isinstance(origin, names.Game):
            sticky = origin.sticky_actions if sticky is None else sticky
        elif sticky:
            raise UserError(f"env.sticky_actions is for Atari games, and {origin.name} is not one.")
        return dataclasses.replace(self.given, name=origin.name, sticky_actions=sticky)

    def copies(self, count: int, threads: int) -> Atari | Vector:
        settings = self.settings
        if count > MOST_COPIES:
            raise UserError(f"env.num_envs={count} is above the limit of {MOST_COPIES:,}.")
        if isinstance(self.origin, names.Game):
            return Atari(self.origin, settings, count, threads)
        make = functools.partial(self.origin, **settings.kwargs)
        host: Host
        if settings.workers:
            host = Workers(make, count, settings.action_mask, settings.workers, settings.timeout_seconds)
        else:
            host = InProcess(make, range(count), settings.action_mask)
        return Vector(host, count)

    def single(self, **kwargs: Any) -> gymnasium.Env[Any, Any]:
        """One plain Gymnasium environment."""
        settings = dataclasses.replace(self.settings, life_loss=False, kwargs=self.settings.kwargs | kwargs)
        if isinstance(self.origin, names.Game):
            return SingleAtari(Atari(self.origin, settings, copies=1, threads=1))
        return self.origin(**settings.kwargs)
