"""The scores and speed of the Atari defaults: python benchmarks/atari.py [games] [others] [pong] [kernels] [full]

docs/performance.md has the method.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import torch
from common import episodes, measure, print_table, result, train_all
from speed import our_line
from works import Work

from deeprl.analysis import human, published

GAMES = ("Breakout", "Qbert", "Seaquest", "BattleZone", "NameThisGame", "Frostbite")
OTHERS = ("DoubleDunk", "Phoenix", "MsPacman")  # no setting is chosen by these
PROTOCOL = "algo=dqn env.sticky_actions=0.25 eval.episodes=0"
WINDOW = 250_000  # steps, over whose episodes a score is the mean
PONG = [f"algo=dqn target_score=18 steps=300000 seed={seed}" for seed in range(5)]
PONG += [f"algo={algo} target_score=0" for algo in ("ppo", "pqn", "a2c")]


def game_row(game: str, run: Path) -> list[str]:
    steps, returns = episodes(run)
    ours = returns[steps > result(run)["steps"] - WINDOW].mean()
    at, scores = published.curves(game)["Rainbow"]
    early, later = (scores[at.searchsorted(step)] for step in (1e6, 3e6))
    ratio = human.normalized(game, ours) / human.normalized(game, later)  # both count from random play's score
    return [game, *(f"{score:,.0f}" for score in (ours, early, later)), f"{ratio:.2f}"]


def games(names: tuple[str, ...] = GAMES) -> None:
    runs = train_all(f"{PROTOCOL} env={game} steps=1e6" for game in names)
    header = ["Game", "Ours after 1M steps", "Rainbow after 1M", "Rainbow after 3M", "Ratio to that"]
    print_table(header, [game_row(*pair) for pair in zip(names, runs, strict=True)])


def full() -> None:
    """The default 10M steps, which take many hours."""
    names, rows = GAMES[:2], []
    for game, run in zip(names, train_all(f"{PROTOCOL} env={game}" for game in names), strict=True):
        steps, returns = episodes(run)
        windows = (steps - 1) // WINDOW
        scores = np.array([returns[windows == one].mean() for one in np.unique(windows)])
        fall = 1 - scores / np.maximum.accumulate(scores)
        rows.append([game, f"{scores[-1]:,.0f}", f"{scores.max():,.0f}", f"{fall.max():.0%}"])
    print_table(["Game", "Last score", "Best", "Deepest fall from the best so far"], rows)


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
    parts = {"games": games, "others": lambda: games(OTHERS), "pong": pong, "kernels": kernels, "full": full}
    for part in sys.argv[1:] or ("games", "others", "pong", "kernels"):
        parts[part]()
