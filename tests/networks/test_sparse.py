"""The route that skips zeros, against torch's own layers."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import assert_same_run, job_of, last_checkpoint, quick
from torch import nn

import deeprl
from deeprl.learners.dqn import DQN
from deeprl.networks import sparse
from deeprl.networks.inputs import Inputs
from deeprl.networks.torsos import Network, Torso
from deeprl.runtime import hardware
from deeprl.spaces import Actions, Spaces, parts_of

pytestmark = pytest.mark.slow  # the first one to run compiles the kernels
PATCH, NATURE = [(16, 4, 4), (32, 3, 2), (32, 3, 1)], [(32, 8, 4), (64, 4, 2), (64, 3, 1)]


class Own(DQN):
    pass


def model_of(shape, convolutions, hidden=(32,), centre=True, layer_norm=True, dtype=np.uint8):
    torch.manual_seed(0)
    described = Spaces(tuple(parts_of(spaces.Box(0, 255, shape, dtype))), Actions.of(spaces.Discrete(2)))
    inputs = Inputs(described, centre)
    inputs.observe(images(shape, 3))
    return nn.Sequential(
        inputs, Torso(inputs.shapes, lambda one: Network(one, convolutions, hidden, "relu", layer_norm, "uniform"))
    )


def images(shape, rows):
    """A background with none to a few changed bytes, and now and then another scene."""
    scenes = torch.randint(256, (2, *shape), dtype=torch.uint8)[(torch.arange(rows) % 7 == 5).long()]
    for row, scene in enumerate(scenes.flatten(1)):
        scene[torch.randint(len(scene), (row % 4 * (row % 3),))] += 128
    return {"observation": scenes}


def passes(model, observations):
    features = model(observations)
    return features, torch.autograd.grad((features + 1).sin().sum(), list(model.parameters()))


@pytest.mark.parametrize(
    ("shape", "convolutions", "rows", "options"),
    [
        ((4, 84, 84), PATCH, 19, {"hidden": [256]}),
        ((4, 84, 84), NATURE, 3, {"hidden": [64, 7], "centre": False, "layer_norm": False}),
        ((70, 96, 3), [(48, 12, 4), (16, 2, 3), (80, 1, 1)], 9, {"hidden": [48]}),
        ((4, 84, 84), [(32, 4, 4), (64, 3, 2), (64, 4, 2)], 9, {}),
        ((1, 59, 64), PATCH, 1, {"centre": False}),
    ],
)
def test_it_gives_the_plain_layers_values_and_gradients(shape, convolutions, rows, options):
    plain = model_of(shape, convolutions, **options)
    fast, observations = copy.deepcopy(plain), images(shape, rows)
    assert sparse.suits(fast)
    sparse.use(fast)
    torch.testing.assert_close(passes(fast, observations), passes(plain, observations), atol=2e-4, rtol=1e-4)
    torch.testing.assert_close(fast.state_dict(), plain.state_dict(), atol=0, rtol=0)


def test_a_rows_features_do_not_depend_on_the_other_rows_or_on_the_threads():
    model, (observations,) = model_of((4, 84, 84), PATCH), images((4, 84, 84), 40).values()
    sparse.use(model)
    model[1].branches[0].rest.clear()  # torch's own layers promise no such thing
    alone, found = torch.cat([model({"observation": row[None]}) for row in observations]), []
    with hardware.borrowed_torch():
        for threads in 1, 3:
            torch.set_num_threads(threads)
            features = model({"observation": observations})
            assert torch.equal(features, alone)
            torch.set_num_threads(4 - threads)  # the backward pass must still share the rows as the forward pass did
            found.append(torch.autograd.grad(features.sin().sum(), model[1].branches[0].parameters))
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-4)


def test_a_change_in_any_one_byte_is_seen():
    plain = model_of((2, 24, 28), [(16, 8, 4), (16, 2, 1)], centre=False)
    fast, count = copy.deepcopy(plain), 2 * 24 * 28
    sparse.use(fast)
    rows = torch.zeros(count, 2, count, dtype=torch.uint8)
    rows[:, 1].fill_diagonal_(255)
    observations = {"observation": rows.view(-1, 2, 24, 28)}
    torch.testing.assert_close(fast(observations), plain(observations), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("layer", [0, 2, 4])
def test_a_weight_that_is_not_a_number_shows_in_the_features(layer):
    model = model_of((4, 84, 84), PATCH)
    sparse.use(model)
    model[1].networks[0][layer].weight.data[0] = torch.nan
    assert model(images((4, 84, 84), 2)).isnan().all()


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": np.float32},
        {"shape": (4, 84, 82)},
        {"shape": (4, 32, 32)},  # its last convolutions are padded
        {"convolutions": [(16, 3, 2)]},
        {"convolutions": [(16, 4, 4), (24, 3, 2)]},
        {"convolutions": []},
        {"hidden": [100]},
        {"hidden": []},
    ],
)
def test_other_networks_are_left_to_torch(options):
    assert not sparse.suits(model_of(**{"shape": (4, 84, 84), "convolutions": PATCH} | options))


def test_training_takes_it_but_not_for_the_users_learner(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    settings = {"env.num_envs": 1, "algo.replay_capacity": 100, "device": "cpu"}
    for more, is_sparse in ({}, True), ({"precision": "bf16"}, False), ({"algo._target_": f"{__name__}.Own"}, False):
        with job_of("algo=dqn", "env=Pong", **settings | more) as job:
            assert job.learner.target.inputs.encoders[0].gives_bytes is is_sparse
            assert job.learner.target.torso.bf16 is not is_sparse


def test_a_run_resumes_bit_for_bit_and_its_saved_agent_agrees_with_it(train, stop_at):
    settings = quick("dqn") | {"algo": "dqn", "env": "Breakout", "steps": 200, "env.num_envs": 4, "device": "cpu"}
    settings |= {"threads": 2, "network.hidden": [16]}
    whole = train(**settings, capture=False)
    stop_at(120)
    pieces = train(**settings)
    assert deeprl.train(resume=pieces.dir).result["updates"] > pieces.result["updates"] > 0
    assert_same_run(whole.dir, pieces.dir)
    plain, observations = deeprl.load(whole.dir).policy, images((4, 84, 84), 5)
    sparse.use(fast := copy.deepcopy(plain))
    torch.testing.assert_close(fast(observations), plain(observations), atol=1e-4, rtol=1e-4)


class Camera(gymnasium.Env):
    """A dot in colour, beside some numbers."""

    observation_space = spaces.Dict(view=spaces.Box(0, 255, (56, 60, 3), np.uint8), speed=spaces.Box(-1, 1, (2,)))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(np.zeros(2))[0], {}

    def step(self, action):
        view, (row, column) = np.full((56, 60, 3), 40, np.uint8), self.np_random.integers(56, size=2)
        view[row, column] = 255, 0, 90
        return {"view": view, "speed": np.float32([row, column]) / 56}, float(row > 28), bool(column < 6), False, {}


@pytest.mark.parametrize(("algo", "more"), [("sac", {"env.frame_stack": 2}), ("ppo", {"network.memory": "gru"})])
def test_training_on_a_dict_with_an_image_ends_where_the_plain_layers_do(train, monkeypatch, algo, more):
    settings = {name: value for name, value in quick(algo).items() if name.startswith("algo.")} | more
    settings |= {
        "algo": algo,
        "env": {"name": Camera, "num_envs": 2},
        "steps": 100,
        "device": "cpu",
        "precision": "fp32",
    }
    # With a large epsilon, Adam does not blow a rounding error up to a whole step.
    settings |= {"network.convolutions": PATCH, "network.hidden": [16], "algo.optimizer_epsilon": 1, "algo.lr": 0.01}
    fast = train(**settings)
    monkeypatch.setattr(sparse, "suits", lambda model: False)
    ours, plain = (last_checkpoint(run.dir)["agent"]["policy"] for run in (fast, train(**settings)))
    assert fast.result["updates"] > 1
    assert not all(torch.equal(ours[name], plain[name]) for name in ours)
    torch.testing.assert_close(ours, plain, atol=1e-5, rtol=1e-4)
