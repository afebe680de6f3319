import itertools
from collections import Counter

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import assert_same_run, quick

import deeprl
from deeprl.experience.shifts import Shifts
from deeprl.interfaces import Batch
from deeprl.networks.inputs import Inputs
from deeprl.spaces import Actions, Spaces, parts_of


def shifts_of(shape, most=2):
    space = spaces.Dict(view=spaces.Box(0, 255, shape, np.uint8), speed=spaces.Box(-1, 1, (2,)))
    seen = Spaces(tuple(parts_of(space)), Actions.of(spaces.Discrete(2)))
    inputs = Inputs(seen, normalize_observations=True)
    observations = {"observation.view": torch.randint(256, (3, *shape), dtype=torch.uint8)}
    observations["observation.speed"] = torch.rand(3, 2)
    inputs.observe(observations)
    return Shifts(most, seen, inputs, torch.Generator().manual_seed(0)), inputs, Batch(observations, torch.zeros(3))


@pytest.mark.parametrize("shape", [(20, 24), (20, 24, 3), (3, 20, 24), (2, 20, 24, 3)])
def test_the_network_sees_its_usual_input_moved_by_each_allowed_shift(shape):
    shifts, inputs, batch = shifts_of(shape)
    (image, numbers), met = inputs(batch.observations), Counter()
    allowed = {by: image.roll(by, (2, 3)) for by in itertools.product(range(-2, 3), repeat=2)}
    for _ in range(400):
        with shifts([batch, batch]) as pieces:
            first, second = (inputs(piece.observations) for piece in pieces)
        (by,) = (by for by, moved in allowed.items() if torch.equal(first[0], moved))
        met[by] += 1
        assert torch.equal(second[0], first[0])
        assert torch.equal(first[1], numbers)
    assert met.keys() == allowed.keys()
    assert 170 < met[0, 0] < 250
    assert torch.equal(inputs(batch.observations)[0], image)


def test_a_loss_that_fails_leaves_the_background_where_it_was():
    shifts, inputs, batch = shifts_of((20, 24), most=15)
    usual = inputs(batch.observations)[0]
    for _ in range(10):  # about half of them are moved
        with pytest.raises(ZeroDivisionError), shifts([batch]):
            raise ZeroDivisionError
    assert torch.equal(inputs(batch.observations)[0], usual)


def test_a_shift_that_cannot_be_made_is_refused():
    with pytest.raises(deeprl.UserError, match="only 20 across"):
        shifts_of((20, 24), most=10**30)
    with pytest.raises(deeprl.UserError, match=r"algo\.shift=2 .* no image"):
        deeprl.train("algo=dqn", "env=CartPole", "algo.shift=2")


class Dot(gymnasium.Env):
    """Always in the middle."""

    observation_space, action_space = spaces.Box(0, 255, (16, 16, 1), np.uint8), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        view = np.zeros((16, 16, 1), np.uint8)
        view[8, 8] = self.np_random.integers(1, 256)
        return view, float(action), bool(view.max() < 30), False, {}


def on_dots(algo):
    sizes = {"network.convolutions": [[2, 4, 4]], "network.hidden": [4], "steps": 160}
    return {"algo": algo, "env": {"name": Dot, "num_envs": 2}, "algo.shift": 1} | quick(algo) | sizes


@pytest.mark.parametrize("algo", ["dqn", "pqn"])
def test_only_the_loss_sees_moved_images(train, monkeypatch, algo):
    places, forward = {True: set(), False: set()}, Inputs.forward

    def noting(inputs, observations):
        places[torch.is_grad_enabled()].update(observations["observation"].flatten(1).argmax(1).tolist())
        return forward(inputs, observations)

    monkeypatch.setattr(Inputs, "forward", noting)
    train(**on_dots(algo), capture=False)
    assert places[False] == {8 * 16 + 8}
    assert len(places[True]) > 2


@pytest.mark.parametrize("algo", ["dqn", "pqn"])
def test_a_recorded_and_resumed_run_is_the_plain_one(train, stop_at, algo):
    whole = train(**on_dots(algo), capture=False)
    stop_at(100)
    pieces = train(**on_dots(algo), capture=True)
    deeprl.train(resume=pieces.dir)
    assert_same_run(whole.dir, pieces.dir)
