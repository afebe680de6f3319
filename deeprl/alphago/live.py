"""A game with a person, who may take moves back, give a handicap, and pass with dead stones still on the board."""

import numpy as np
from scipy import ndimage

from deeprl.alphago import sgf
from deeprl.alphago.agent import BoardAgent
from deeprl.alphago.games import sign
from deeprl.alphago.players import RESIGN, PolicyPlayer, Table, play_out
from deeprl.alphago.records import Record
from deeprl.alphago.search import Search

PLAYOUTS = 32
DEAD_BELOW = -0.3  # a chain's mean ownership. In a seki, which the playouts must break, it is near 0


class LiveGame:
    def __init__(self, agent: BoardAgent) -> None:
        self.agent, self.game = agent, agent.game
        self.set([])

    def set(self, moves: list[tuple[int, int]]) -> None:
        """Each is (player, move). If one is illegal, the game stays as it was."""
        self.position, self.moves = self.game.replay(moves)[0], moves

    def play(self, player: int, move: int) -> None:
        self.set([*self.moves, (player, move)])

    def reply(self, player: int) -> tuple[int, float]:
        """The agent makes its move, unless that is `RESIGN`. Returns it, and its chance of winning."""
        game, agent = self.game, self.agent
        position = game.turn_to(player, self.position)
        if position.is_terminal():  # by its length
            return game.pass_move, 0.5
        was_passed = self.moves[-1:] == [(1 - player, game.pass_move)]
        if was_passed and game.count(position, self.dead_stones())[1] == sign(player):
            move, value = game.pass_move, 1.0  # the search would go on to capture the dead stones
        else:
            ((move, value),) = Search(game, agent.policy, agent.search, agent.generator).choose([position])
        is_hopeless = (value + 1) / 2 < agent.search.resign_below and 3 * position.move_number() > game.points
        if game.is_go and is_hopeless:
            move = game.pass_move if was_passed else RESIGN
        if move != RESIGN:
            self.play(player, move)
        return move, (value + 1) / 2

    def dead_stones(self) -> list[int]:
        """The chains that are mostly lost when the policy plays on, without passing, from here."""
        game, stones = self.game, self.game.stones([self.position])[0]
        generator = np.random.default_rng(0)  # so that the score and the list of dead stones agree
        player = PolicyPlayer(game, self.agent.policy.network("self_play"), generator, passes=False)
        starts = [game.turn_to(first, self.position).history() for first in (0, 1)]
        play_out(tables := [Table(game, (player, player), starts[number % 2]) for number in range(PLAYOUTS)])
        kept, dead = np.mean([game.owners(table.position) for table in tables], 0) * stones, []
        for colour in 1, -1:
            chains, count = ndimage.label(stones == colour)
            for chain in range(1, count + 1):
                if kept[chains == chain].mean() < DEAD_BELOW:
                    dead += np.flatnonzero(chains == chain).tolist()
        return sorted(dead)

    def score(self) -> str:
        """Of a game of Go, such as W+2.5."""
        owners, outcome = self.game.count(self.position, self.dead_stones())
        return sgf.result_of(Record(np.zeros(0), np.zeros(0), self.game.komi, outcome, owners))
