"""AlphaGo's strength on 9x9, and its imitation of 19x19 records: python benchmarks/alphago.py [SGF_FOLDER]"""

import json
import sys

from common import print_table, result, train

import deeprl

MATCHES = [  # player, opponent, games, further settings
    ("self_play", "imitation", 400, {}),
    ("self_play", "imitation", 400, {"eval.sample": True}),
    ("search", "self_play", 100, {"simulations": 100}),
    ("search", "gnugo", 40, {}),
]


def main(records: list[str]) -> None:
    run, rows = train("algo=alphago env=Go9"), []
    print(f"Trained in {result(run)['seconds'] / 60:.0f} minutes.")
    for player, opponent, games, settings in MATCHES:
        match = deeprl.evaluate(run, player=player, opponent=opponent, episodes=games, **settings)
        info = match["info"]
        figures = f"{match['mean']:.1%}", info["distinct_games"], f"{info['seconds_per_move']:.2g}"
        rows.append([player, opponent, settings, games, *figures])
    print_table(["Player", "Opponent", "Settings", "Games", "Wins", "Distinct games", "Seconds a move"], rows)
    for folder in records:
        run = train(f"algo=alphago env=Go19 data={folder} algo.stages=[imitation] steps=100000")
        report = json.loads((run / "imitation.json").read_text())
        print(report | {"skipped": len(report["skipped"])})


if __name__ == "__main__":
    main(sys.argv[1:])
