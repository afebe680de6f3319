"""The route that skips zeros, against torch's own layers."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from deeprl.networks import sparse
from deeprl.networks.inputs import Inputs
from deeprl.networks.torsos import Network, Torso
from deeprl.spaces import Actions, Spaces, parts_of

PATCH, NATURE = [(16, 4, 4), (32, 3, 2), (32, 3, 1)], [(32, 8, 4), (64, 4, 2), (64, 3, 1)]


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
