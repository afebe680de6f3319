"""A trained player, as `deeprl.load` returns it."""

from typing import Any

import numpy as np

from deeprl.alphago.games import Game, Position
from deeprl.alphago.learner import AlphaGo
from deeprl.alphago.players import PolicyPlayer
from deeprl.alphago.search import Search, SearchSettings
from deeprl.errors import UserError
from deeprl.interfaces import Array


class BoardAgent:
    """Each method takes an OpenSpiel state of the run's game, or a list of them. Moves are OpenSpiel's actions."""

    reward_scale = 1.0

    def __init__(self, game: Game, policy: AlphaGo, search: SearchSettings, seed: int) -> None:
        self.game, self.policy, self.search, self.generator = game, policy, search, np.random.default_rng(seed)

    def new_game(self) -> Position:
        return self.game.after()

    def act(self, state: Any, search: bool = True) -> Any:
        """The search's move, or else the self-play policy's likeliest."""
        game, positions = self._given(state)
        bare = PolicyPlayer(game, self.policy.network("self_play"), None)
        player = Search(game, self.policy, self.search, self.generator) if search else bare
        return _like(state, [move for move, _ in player.choose(positions)])

    def value(self, state: Any) -> Any:
        """The value network's, for the player to move: from -1 for a sure loss to 1 for a sure win."""
        game, positions = self._given(state)
        return _like(state, PolicyPlayer(game, self.policy.network("value"), None).opinions(positions)[1].tolist())

    def probabilities(self, state: Any) -> Array:
        """The self-play policy's, of each move."""
        game, positions = self._given(state)
        log_probs = PolicyPlayer(game, self.policy.network("self_play"), None).opinions(positions)[0]
        return np.asarray(_like(state, np.exp(log_probs)))

    def _given(self, state: Any) -> tuple[Game, list[Position]]:
        """The states may have a komi of their own."""
        positions, own = list(state) if isinstance(state, list | tuple) else [state], self.game.rules
        if not positions or not all(hasattr(position, "get_game") for position in positions):
            raise UserError("This agent takes OpenSpiel states, such as agent.new_game() returns.")
        given = [position.get_game() for position in positions]
        for rules in given:
            if (rules.get_type().short_name, rules.observation_tensor_shape()) != (
                own.get_type().short_name,
                own.observation_tensor_shape(),
            ):
                raise UserError(f"This agent plays {self.game.name}, not {rules}.")
        if any(position.is_terminal() for position in positions):
            raise UserError("This game is over.")
        komi, *others = {rules.get_parameters().get("komi", 0.0) for rules in given}
        if others:
            raise UserError("The states of one call must have the same komi.")
        return self.game.copy(komi), positions


def _like(state: Any, answers: Any) -> Any:
    return answers if isinstance(state, list | tuple) else answers[0]
