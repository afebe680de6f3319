import numpy as np
import pytest

from deeprl.alphago.games import named
from deeprl.alphago.search import Node


@pytest.mark.parametrize(("mean", "chosen"), [(-0.5, 0), (0.03, 0), (0.5, 1)])
def test_a_proven_draw_is_given_up_only_for_a_clear_lead(mean, chosen):
    game = named("TicTacToe", {})
    root = Node(game, game.after())
    root.open(np.array([0, 1]), np.full(2, 0.5), 0.0)
    root.visits[:], root.totals[1] = (1000, 100), 100 * mean
    root.prove(0, 0.0)
    assert root.best() == chosen
