"""Atari scores against a person's. atari57.csv has the random and human scores that DeepMind's papers normalise by,
as dqn_zoo publishes them."""

import csv
import functools
import math
from collections.abc import Mapping
from pathlib import Path

# Aitchison et al. 2023
ATARI_5 = {"BattleZone": 0.3820, "DoubleDunk": 0.0679, "NameThisGame": 0.3108, "Phoenix": 0.1241, "Qbert": 0.0805}


@functools.cache
def _references() -> dict[str, tuple[float, float]]:
    rows = csv.DictReader(Path(__file__).with_name("atari57.csv").read_text(encoding="utf-8").splitlines())
    return {row["game"].replace("_", ""): (float(row["random"]), float(row["human"])) for row in rows}


def normalized(env: str, score: float) -> float | None:
    """0 for random play and 1 for the human tester's. None outside the 57 games."""
    if (reference := _references().get(env.lower())) is None:
        return None
    random, human = reference
    return (score - random) / (human - random)


def atari_5(scores: Mapping[str, float]) -> float | None:
    """The median over all 57 games, as estimated from the normalised scores on five. None if one is missing."""
    if not ATARI_5.keys() <= scores.keys():
        return None
    logarithm = sum(weight * math.log10(1 + 100 * max(0, scores[game])) for game, weight in ATARI_5.items())
    return float(10**logarithm - 1) / 100
