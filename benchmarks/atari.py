"""What the Atari defaults score, and how fast they run: python benchmarks/atari.py [games] [pong] [kernels]

docs/performance.md has the method.
"""

import itertools
import sys
from pathlib import Path

import torch
from common import episodes, measure, print_table, result, train_all
from speed import our_line
from works import Work

from deeprl.analysis import human, published

GAMES = ("Breakout", "Qbert", "Seaquest", "BattleZone", "NameThisGame", "Frostbite")
PONG = [f"algo=dqn target_score=18 steps=300000 seed={seed}" for seed in range(5)]
PONG += [f"algo={algo} target_score=0" for algo in ("ppo", "pqn", "a2c")]


def game_row(game: str, run: Path) -> list[str]:
    steps, returns = episodes(run)
    ours = returns[steps > result(run)["steps"] - 250_000].mean()
    at, scores = published.curves(game)["Rainbow"]
    early, later = (scores[at.searchsorted(step)] for step in (1e6, 3e6))
    ratio = human.normalized(game, ours) / human.normalized(game, later)  # both count from random play's score
    return [game, *(f"{score:,.0f}" for score in (ours, early, later)), f"{ratio:.2f}"]


def games() -> None:
    runs = train_all(f"algo=dqn env={game} env.sticky_actions=0.25 steps=1e6 eval.episodes=0" for game in GAMES)
    header = ["Game", "Ours after 1M steps", "Rainbow after 1M", "Rainbow after 3M", "Ratio to that"]
    print_table(header, [game_row(*pair) for pair in zip(GAMES, runs, strict=True)])


def pong() -> None:
    results = map(result, train_all(f"{one} env=Pong eval.episodes=0" for one in PONG))
    rows = [(f"`{name}`", f"{one['steps']:,}", one["train_mean"]) for name, one in zip(PONG, results, strict=True)]
    print_table(["Settings", "Steps", "Last 20 episodes"], rows)


def kernels() -> None:
    """Default `dqn` on our kernels and on torch's layers by turns, those also in bf16 if the CPU has it."""
    precisions = ["fp32", *["bf16"] * torch.cpu.get_capabilities().get("avx512_bf16", False)]

    def speed(game: str, threads: int, precision: str, *plain: str) -> float:
        settings = f"device=cpu precision={precision} threads={threads}"
        return measure(*our_line(Work("dqn", game, "algo=dqn", {}, 2000), settings, 4), *plain)["speed"]

    rows = []
    for game, threads in itertools.product(("Breakout", "Seaquest", "BattleZone"), (1, 2)):
        ours, plain = speed(game, threads, "fp32"), [speed(game, threads, one, "--plain") for one in precisions]
        rows.append([game, threads, f"{ours:,.0f}", *(f"{one:,.0f}: {ours / one:.2f}x" for one in plain)])
    print_table(
        ["Game", "Threads", "Steps/s on our kernels", *(f"On torch's layers in {one}" for one in precisions)], rows
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("games", "pong", "kernels"):
        {"games": games, "pong": pong, "kernels": kernels}[part]()
