"""Steps per second while learning, against the peers on the same work: python benchmarks/speed.py [PATTERN...]

The libraries take turns, each in a new process, and the table gives medians over the rounds. Only the works whose
names match a regular expression are run. docs/performance.md says what "the same work" means.
"""

import argparse
import contextlib
import io
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
from common import ROOT, print_table

HERE = Path(__file__).parent
PEERS = [
    "stable-baselines3==2.9.2",
    "sbx-rl==0.28.0",
    "ale-py",
    "gymnasium[mujoco]",
    "opencv-python-headless",
    "psutil",
    "torch",
]
PLAIN = "algo.normalize_observations=false algo.normalize_rewards=false"
NATURE = f"network=nature network.layer_norm=false {PLAIN}"
A2C = "algo.optimizer=rmsprop algo.rollout_steps=5"
FLOPS = {"forward": 18.7e6, "backward": 30.8e6}  # of the 2015 network, for one observation


@dataclass
class Work:
    algo: str
    env: str
    ours: str
    peer: dict[str, Any]
    warm_up: int  # steps before the clock starts
    peers: tuple[str, ...] = ("sb3",)
    passes: dict[str, float] = field(default_factory=dict)  # through the 2015 network, for each agent step


def breakout_dqn(copies: int) -> Work:
    """As for nine tenths of RL Zoo's run, epsilon is at its last value."""
    peer = {"n_envs": copies, "buffer_size": 100_000, "learning_starts": 2000, "target_update_interval": 1000}
    peer |= {"train_freq": max(1, 4 // copies), "gradient_steps": max(1, copies // 4)}
    peer |= {"exploration_initial_eps": 0.01, "exploration_final_eps": 0.01}
    ours = "algo=dqn_classic algo.learning_starts=6000 algo.epsilon_steps=0"
    return Work("dqn", "BreakoutNoFrameskip-v4", ours, peer, 200, passes={"forward": 17, "backward": 8})


WORKS = {
    "DQN, Breakout": breakout_dqn(1),
    "DQN, Breakout, SB3 with 16 copies": breakout_dqn(16),
    "A2C, Breakout": Work(
        "a2c",
        "BreakoutNoFrameskip-v4",
        f"algo=a2c {NATURE} {A2C} env.num_envs=16",
        {"n_envs": 16, "ent_coef": 0.01, "vf_coef": 0.25, "rmsprop_tf_like": True},
        400,
        passes={"forward": 2, "backward": 1},
    ),
    "PPO, Breakout": Work(
        "ppo",
        "BreakoutNoFrameskip-v4",
        f"algo=ppo {NATURE} env.num_envs=8 algo.rollout_steps=128 algo.epochs=4 algo.batch_size=256 algo.lr=2.5e-4",
        {"n_envs": 8, "n_steps": 128, "n_epochs": 4, "batch_size": 256, "learning_rate": 2.5e-4, "ent_coef": 0.01},
        1024,
        passes={"forward": 5, "backward": 4},
    ),
    "DQN, CartPole": Work(
        "dqn",
        "CartPole-v1",
        "algo=dqn_classic network.hidden=[256,256] algo.batch_size=64 algo.train_every=256 algo.gradient_steps=128 "
        "algo.target_period=10 algo.learning_starts=1024 algo.epsilon_steps=0 algo.epsilon_end=0.04",
        {"n_envs": 1, "batch_size": 64, "train_freq": 256, "gradient_steps": 128, "target_update_interval": 10}
        | {"learning_starts": 1024, "policy_kwargs": {"net_arch": [256, 256]}, "buffer_size": 100_000}
        | {"exploration_initial_eps": 0.04, "exploration_final_eps": 0.04},
        512,
    ),
    "A2C, CartPole": Work("a2c", "CartPole-v1", f"algo=a2c {PLAIN} {A2C} env.num_envs=8", {"n_envs": 8}, 1000),
    "PPO, CartPole": Work(
        "ppo",
        "CartPole-v1",
        f"algo=ppo {PLAIN} env.num_envs=8 algo.rollout_steps=32 algo.epochs=20 algo.batch_size=256",
        {"n_envs": 8, "n_steps": 32, "n_epochs": 20, "batch_size": 256},
        1024,
        peers=("sb3", "sbx"),
    ),
    "PPO, HalfCheetah": Work(
        "ppo",
        "HalfCheetah-v5",
        "algo=ppo env.num_envs=1 algo.rollout_steps=2048 algo.epochs=10 algo.batch_size=64",
        {"n_envs": 1, "n_steps": 2048, "n_epochs": 10, "batch_size": 64, "normalize": True},
        2048,
    ),
}


def time_ours(settings: list[str], warm_up: int, seconds: float) -> dict[str, float]:
    """The whole of `deeprl.train`, logs included. The job is watched, to time whole iterations after the warm-up."""
    import deeprl
    from deeprl.training.deep_job import DeepJob

    marks: list[tuple[float, int]] = []
    advance = DeepJob.advance

    def watched(job: DeepJob, until: int) -> Any:
        before = job.updates
        episodes = advance(job, until)
        learning_starts = getattr(job.method.settings, "learning_starts", 0)  # type: ignore[attr-defined]
        if job.updates > before and job.steps >= learning_starts + warm_up:
            marks.append((time.perf_counter(), job.steps))
            job.finished = marks[-1][0] - marks[0][0] >= seconds
        return episodes

    DeepJob.advance = watched  # type: ignore[method-assign,assignment]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        deeprl.train(*settings, "steps=1e7", "eval.episodes=0", run_dir=folder)
    (start, first), (stop, last) = marks[0], marks[-1]
    return {"speed": (last - first) / (stop - start), "memory": psutil.Process().memory_info().rss}


def measure(*line: object) -> dict[str, float]:
    output = subprocess.run(list(map(str, line)), check=True, stdout=subprocess.PIPE, text=True).stdout
    return dict(json.loads(output.splitlines()[-1]))


def limit(work: Work, flops: float, emulation: float) -> float:
    return 1 / (sum(FLOPS[kind] * count for kind, count in work.passes.items()) / flops + 1 / emulation)


def hardware() -> dict[str, float]:
    """The FLOP/s of a large matrix product, and the emulator's steps per second, on all cores."""
    import numpy as np
    import torch
    from ale_py.vector_env import AtariVectorEnv

    matrix, emulator, actions = torch.randn(2048, 2048), AtariVectorEnv("breakout", 16), np.random.default_rng(0)
    emulator.reset()
    product = min(timed(lambda: matrix @ matrix) for _ in range(5))
    step = statistics.median(timed(lambda: emulator.step(actions.integers(4, size=16))) for _ in range(100))
    return {"flops": 2 * 2048**3 / product, "emulation": 16 / step}


def timed(function: Any) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def peers_python() -> Path:
    folder = HERE / ".peers"
    python = folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    if not (folder / "installed").exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-c", ROOT / "constraints.txt", *PEERS], check=True)
        (folder / "installed").touch()
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--ours", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.ours:
        print(json.dumps(time_ours(*json.loads(arguments.ours), arguments.seconds)))
        return
    python, machine, rows = peers_python(), hardware(), []
    print(f"{machine['flops'] / 1e9:.0f} GFLOP/s in fp32, {machine['emulation']:,.0f} emulator steps/s", flush=True)
    for name, work in WORKS.items():
        if not arguments.patterns or any(re.search(pattern, name) for pattern in arguments.patterns):
            rows += compare(name, work, python, machine, arguments.rounds, arguments.seconds)
    print_table(
        ["Work", "Peer", "Peer's steps/s", "Ours", "Ratio", "Ratio by round", "MiB, peer / ours", "Share of the limit"],
        rows,
    )


def compare(
    name: str, work: Work, python: Path, machine: dict[str, float], rounds: int, seconds: float
) -> list[list[str]]:
    ours = json.dumps([[*work.ours.split(), f"env={work.env}", "precision=fp32"], work.warm_up])
    warm_up = work.warm_up + work.peer.get("learning_starts", 0)
    theirs = json.dumps({"algo": work.algo, "env": work.env, "peer": work.peer, "warm_up": warm_up})
    lines = {"ours": [sys.executable, __file__, "--ours", ours, "--seconds", seconds]}
    lines |= {peer: [python, HERE / "peer.py", peer, theirs, seconds] for peer in work.peers}
    turns = [{who: measure(*line) for who, line in lines.items()} for _ in range(rounds)]
    speed, memory = (
        {who: statistics.median(turn[who][key] for turn in turns) for who in lines} for key in ("speed", "memory")
    )
    share = f"{speed['ours'] / limit(work, **machine):.0%}" if work.passes else ""
    return [
        [
            *(name, peer.upper(), f"{speed[peer]:,.0f}", f"{speed['ours']:,.0f}", f"{speed['ours'] / speed[peer]:.2f}"),
            ", ".join(f"{turn['ours']['speed'] / turn[peer]['speed']:.2f}" for turn in turns),
            *(f"{memory[peer] / 2**20:.0f} / {memory['ours'] / 2**20:.0f}", share),
        ]
        for peer in work.peers
    ]


if __name__ == "__main__":
    main()
