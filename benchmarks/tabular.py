"""The tabular methods against a plain Python loop over the environment: python benchmarks/tabular.py"""

import contextlib
import io
import random
import sys
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL

import gymnasium
import psutil
from common import ROOT, print_table, result

import deeprl

METHODS = ["q_learning", "sarsa", "expected_sarsa", "td_prediction", "mc_prediction", "mc_control"]
ENVS = ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4", "Blackjack-v1"]


def plain_loop(name: str, steps: int = 60_000) -> float:
    """Steps per second of Q-learning on dictionaries and lists, which is about as fast as Python gets."""
    env, q = gymnasium.make(name), {}
    actions, (state, _), start = range(env.action_space.n), env.reset(seed=0), time.perf_counter()
    for _ in range(steps):
        row = q.setdefault(state, [0.0] * len(actions))
        action = random.choice(actions) if random.random() < 0.1 else row.index(max(row))
        state, reward, terminated, truncated, _ = env.step(action)
        row[action] += 0.1 * (reward + (0 if terminated else 0.99 * max(q.get(state, [0.0]))) - row[action])
        if terminated or truncated:
            state, _ = env.reset()
    return steps / (time.perf_counter() - start)


def ours(algo: str, env: str) -> float:
    """With episodes.csv, TensorBoard and the distance from the exact values."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        return deeprl.train(algo=algo, env=env, run_dir=folder, eval={"episodes": 0}).result["steps_per_second"]


def whole_command(settings: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, ROOT / "train.py", *settings.split(), f"run_dir={folder}"], stdout=DEVNULL
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        seconds, outcome = time.perf_counter() - start, result(Path(folder))
    return [
        f"`{settings}`",
        f"{outcome['seconds']:.2f}",
        f"{seconds:.1f}",
        f"{peak / 2**20:.0f}",
        f"{outcome['eval_mean']:.4g}",
    ]


if __name__ == "__main__":
    rows = []
    for env in ENVS:
        plain = plain_loop(env)
        rows.append([env, f"{plain:,.0f}", *(f"{ours(algo, env) / plain:.0f}x" for algo in METHODS)])
    print_table(["Environment", "Plain loop, steps/s", *METHODS], rows)
    commands = [
        *(f"algo=q_learning env=FrozenLake seed={seed}" for seed in range(3)),
        "algo=bandit",
        "algo=value_iteration env.kwargs.size=300",
    ]
    print_table(
        ["Settings", "Seconds of training", "Seconds of the command", "Peak MiB", "Score"], map(whole_command, commands)
    )
