from pathlib import Path

import pytest
from helpers import DEEP, composed

import deeprl
from deeprl import UserError, cli
from deeprl.runtime import hardware

MY_FILE = """
from gymnasium.envs.classic_control import CartPoleEnv
class MyEnv(CartPoleEnv): pass
"""


@pytest.mark.parametrize(
    ("typed", "ours"),
    [
        ("lr=0.1", "algo.lr=0.1"),
        ("learning_rate=0.1", "algo.lr=0.1"),
        ("gamma=0.9", "algo.gamma=0.9"),
        ("n_envs=4", "env.num_envs=4"),
        ("num_envs=4", "env.num_envs=4"),
        ("total_timesteps=1e4", "steps=1e4"),
        ("--algo ppo seed=1", "algo=ppo seed=1"),
        ("--env=Pong --total-timesteps 5", "env=Pong steps=5"),
    ],
)
def test_another_librarys_spelling_gets_ours(capsys, typed, ours):
    assert cli.main(["train", *typed.split()]) == 1
    assert capsys.readouterr().err.endswith(f"Write: {ours}\n")
    composed(*ours.split())


def test_so_does_a_keyword():
    with pytest.raises(UserError, match=r"Write: algo\.lr=0\.1"):
        deeprl.train(learning_rate=0.1)


@pytest.mark.parametrize(
    ("file", "typed"),
    [
        ("mine_a.py", "mine_a.py"),
        ("mine_b.py", "mine_b"),
        ("sims/c.py", "./sims/c.py"),
        ("my sims/mine_d.py", "my sims/mine_d.py"),
    ],
)
def test_a_class_in_a_file_is_an_environment(train, file, typed):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(MY_FILE)
    run = train(f"env={typed}:MyEnv", algo="a2c", steps=80)
    assert deeprl.train(resume=run, steps=160).result["steps"] == 160


def test_a_file_that_another_module_hides_is_refused(train):
    Path("random.py").write_text(MY_FILE)
    with pytest.raises(UserError, match="already has a module named random"):
        train("env=random.py:MyEnv")


def test_quiet_prints_nothing_and_the_hint_suits_a_function(train, capsys):
    import gymnasium

    def make_env():
        return gymnasium.make("CartPole-v1")

    run = train(algo="a2c", env=make_env, steps=80, quiet=True)
    assert capsys.readouterr() == ("", "")
    deeprl.train(resume=run)
    assert f"deeprl.train(resume={str(run.dir)!r}, env=make_env, steps=160)" in capsys.readouterr().out
    assert {"train", "load", "record"} <= set(dir(deeprl))


def test_dqn_2015_has_the_papers_settings():
    settings = composed("algo=dqn_2015", "env=Pong")
    algo, network = settings.algo, settings.network
    table = {"batch_size": 32, "replay_capacity": 1e6, "gamma": 0.99, "train_every": 4, "lr": 0.00025, "n_step": 1}
    table |= {"epsilon_start": 1, "epsilon_end": 0.1, "epsilon_steps": 1e6, "learning_starts": 50_000}
    table |= {"optimizer": "centred_rmsprop", "lr_schedule": "constant", "max_grad_norm": None}
    table |= dict.fromkeys(["double", "dueling", "prioritized", "noisy", "munchausen", "normalize_observations"], False)
    assert {name: algo[name] for name in table} == table
    assert (algo["target_period"] / algo["train_every"], algo["optimizer_epsilon"] * 32**2) == (10_000, 0.01)
    assert (network["convolutions"], network["hidden"]) == ([[32, 8, 4], [64, 4, 2], [64, 3, 1]], [512])
    assert (settings.steps, settings.eval.epsilon, settings.eval.episodes) == (50e6, 0.05, 30)


def test_target_kl_ends_a_rollouts_updates(train):
    settings = {"algo": "ppo", "env": "CartPole", "steps": 1024, "algo.lr": 0.01}
    assert 1 < train("algo.target_kl=1e-4", **settings).result["updates"] < 10 < train(**settings).result["updates"]


def test_threads_follow_omp_num_threads(monkeypatch):
    monkeypatch.setattr("deeprl.runtime.limits.physical_cores", lambda: 8)
    monkeypatch.setattr("deeprl.runtime.limits.cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert hardware.choose({"device": "cpu", "precision": "fp32", "threads": "auto"}, {}, True, False).threads == 3


@pytest.mark.parametrize("algo", ["dqn", "dqn_classic", "rainbow", "pqn", "ppo", "sac"])
def test_observations_of_an_unknown_scale_are_normalised(algo):
    wrappers = ["env.wrappers=toys.Continuous"] * (algo == "sac")
    assert composed(f"algo={algo}", "env=toys:Walk-v0", *wrappers).algo["normalize_observations"]


@pytest.mark.slow
@pytest.mark.parametrize("algo", DEEP)
def test_observations_behind_a_wrapper_are_normalised_by_default(algo):
    wrapped = composed(f"algo={algo}", "env=CartPole", "env.wrappers=gymnasium.wrappers.FlattenObservation")
    assert wrapped.algo["normalize_observations"]
    assert wrapped.steps == composed(f"algo={algo}", "env=CartPole").steps


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["dqn", "rainbow"])
def test_only_atari_gets_the_wide_network_and_shifts(algo):
    atari, other = (composed(f"algo={algo}", "env=Pong", f"family={family}") for family in ("atari", "pixels"))
    assert (atari.network["name"], atari.algo["shift"]) == ("patch_wide", 2)
    assert (other.network["name"], other.algo["shift"]) == ("patch", 0)


@pytest.mark.slow
def test_a_chosen_n_step_replaces_the_tuned_schedule():
    def start(*typed):
        return composed("algo=dqn", "env=Pong", *typed).algo["n_step_start"]

    assert [start(), start("algo.n_step=1"), start("algo.n_step=1", "algo.n_step_start=5")] == [10, None, 5]
