import shlex
import sys
from pathlib import Path

import pytest

import deeprl

ENGINE = shlex.join([sys.executable, str(Path(__file__).with_name("fake_engine.py"))])
TINY = {
    "algo": "alphago",
    "env": "Go5",
    "steps": 700,
    "threads": 1,
    "device": "cpu",
    "precision": "fp32",
    "eval.episodes": 2,
    "eval.clip_steps": 0,
    "env.num_envs": 2,
    "algo.teacher": ENGINE,
    "algo.channels": 4,
    "algo.blocks": 1,
    "algo.batch_size": 32,
    "algo.pool_period": 2,
    "algo.shares": {"teacher": 1, "imitation": 1, "self_play": 2, "value": 2, "search": 1},
    "algo.search.simulations": 4,
}


@pytest.fixture(scope="session")
def engine():
    return ENGINE


@pytest.fixture(scope="session")
def tiny():
    return lambda **settings: deeprl.train(**TINY | settings)


@pytest.fixture(scope="session")
def go_run(tiny, tmp_path_factory):
    return tiny(run_dir=tmp_path_factory.mktemp("go") / "run")
