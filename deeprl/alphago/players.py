"""The simple players, and games between any players, which advance together so that networks see batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from deeprl.alphago import features
from deeprl.alphago.games import Game, Position, sign
from deeprl.alphago.networks import BoardNetwork
from deeprl.alphago.records import Record
from deeprl.errors import UserError
from deeprl.interfaces import Array
from deeprl.ops.distributions import ILLEGAL
from deeprl.runtime.transfer import to_device

RESIGN = -1
UNIFORM = np.ones(features.CODES)
Choices = Sequence[tuple[int, float]]  # for each position: a move, and the outcome that its mover expects


class Player(Protocol):
    def choose(self, positions: Sequence[Position]) -> Choices: ...


@torch.inference_mode()
def consult(network: BoardNetwork, points: Array, komis: Array) -> tuple[Array, Array]:
    """The moves' log-probabilities, and the values. `komis` are in favour of each mover."""
    opinion = network(to_device({"points": points, "komi": komis.astype(np.float32)}, network.bits.device))
    log_probs, values = opinion.policy.log_probs.cpu().numpy(), opinion.values.cpu().numpy()
    if not np.isfinite(values).all():
        raise UserError("Training diverged: a network gives NaN. Try a lower algo.lr.")
    return log_probs, values


@dataclass(eq=False)
class PolicyPlayer:
    """A network without search. It draws its moves if it has a generator, and otherwise takes the likeliest."""

    game: Game
    network: BoardNetwork
    generator: np.random.Generator | None
    passes: bool = True  # also while there are sensible moves

    def opinions(self, positions: Sequence[Position]) -> tuple[Array, Array]:
        points, signs = self.game.observe(positions)
        return consult(self.network, points, -signs * self.game.komi)

    def choose(self, positions: Sequence[Position]) -> Choices:
        scores, values = self.opinions(positions)
        if self.generator is not None:
            scores = scores + self.generator.gumbel(size=scores.shape)
        if self.game.is_go and not self.passes:
            scores[:, -1] = ILLEGAL / 2
        return list(zip(scores.argmax(1).tolist(), values.tolist(), strict=True))


class RolloutPlayer:
    """The rollout policy with these factors. Without any, every sensible move is as likely."""

    def __init__(self, game: Game, generator: np.random.Generator, factors: Array | None = None) -> None:
        self.game, self.generator = game, generator
        self.factors = UNIFORM if factors is None else factors

    def moves(self, positions: Sequence[Position]) -> list[int]:
        game = self.game
        points = features.draw_points(game.observe(positions)[0], self.factors, self.generator.random(len(positions)))
        moves: list[int] = (points % game.shape[1] if game.drops else points).tolist()
        return moves

    def choose(self, positions: Sequence[Position]) -> Choices:
        return [(move, 0.0) for move in self.moves(positions)]

    def outcomes(self, positions: Sequence[Position]) -> Array:
        """For each mover, of one game played on from each position."""
        going = ends = [position.clone() for position in positions]
        while going:
            for position, move in zip(going, self.moves(going), strict=True):
                position.apply_action(move)
            going = [position for position in going if not position.is_terminal()]
        pairs = zip(positions, ends, strict=True)
        return np.array([self.game.outcome(end) * sign(start.move_number()) for start, end in pairs])


def random_opening(game: Game, generator: np.random.Generator) -> list[Player]:
    """A `Table`'s script of up to four random moves. Left to itself, a player learns or shows too few kinds of game."""
    return [RolloutPlayer(game, generator)] * int(generator.integers(min(5, game.points // 3)))


class Table:
    """One game in progress. The players of `script` make its first moves, and `seats` (Black, White) the rest."""

    def __init__(
        self, game: Game, seats: tuple[Player, Player], opening: Sequence[int] = (), script: Sequence[Player] = ()
    ) -> None:
        self.game, self.seats, self.script, self.position = game, seats, script, game.after(opening)
        self.made: dict[int, tuple[Player, float]] = {}  # by the place of each move from a seat: who, expecting what
        self.resigned = False

    @property
    def is_over(self) -> bool:
        return self.resigned or bool(self.position.is_terminal())

    @property
    def mover(self) -> Player:
        place = self.position.move_number()
        return self.script[place] if place < len(self.script) else self.seats[place % 2]

    def play(self, move: int, value: float) -> None:
        if move == RESIGN:
            self.resigned = True
            return
        if (place := self.position.move_number()) >= len(self.script):
            self.made[place] = (self.mover, value)
        self.position.apply_action(move)

    def record(self, of: Player | None = None) -> Record:
        """Of the finished game. Its lessons are the moves from the seats, or from one."""
        game, position = self.game, self.position
        lessons = np.array([place for place, (player, _) in self.made.items() if of in (None, player)], np.int16)
        outcome = -float(sign(position.move_number())) if self.resigned else game.outcome(position)
        counted = not (self.resigned or game.has_repeated(position))
        owners = game.owners(position) if counted else None
        return Record(np.array(position.history(), np.int16), lessons, game.komi, outcome, owners, self.resigned)


def move_once(tables: Sequence[Table]) -> list[Table]:
    """One move in each unfinished game. Returns those that still go on."""
    waiting: dict[Player, list[Table]] = {}
    for table in tables:
        if not table.is_over:
            waiting.setdefault(table.mover, []).append(table)
    for player, theirs in waiting.items():
        for table, choice in zip(theirs, player.choose([table.position for table in theirs]), strict=True):
            table.play(*choice)
    return [table for table in tables if not table.is_over]


def play_out(tables: Sequence[Table]) -> None:
    while tables:
        tables = move_once(tables)
