"""What the Atari defaults score, and how fast they run: python benchmarks/atari.py [games] [pong] [kernels]

docs/performance.md has the method.
"""

import sys
from pathlib import Path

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
    """Default `dqn` in fp32, on our kernels and on torch's layers by turns."""
    rows = []
    for game in "Breakout", "Seaquest", "BattleZone":
        lines = (
            our_line(Work("dqn", game, "algo=dqn", {}, 200), f"device=cpu precision=fp32 threads={threads}", 4)
            for threads in (1, 2)
        )
        pairs = [(measure(*line, "--plain")["speed"], measure(*line)["speed"]) for line in lines]
        rows.append([game, *(f"{plain:,.0f} and {ours:,.0f}: {ours / plain:.2f}x" for plain, ours in pairs)])
    print_table(["Steps/s on torch's layers and on our kernels", "One thread", "Two"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("games", "pong", "kernels"):
        {"games": games, "pong": pong, "kernels": kernels}[part]()
