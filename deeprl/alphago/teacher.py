"""Games that a GTP engine plays against itself, for stage 1 to learn from."""

import queue
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from deeprl.alphago.engine import Engine
from deeprl.alphago.games import Game
from deeprl.alphago.players import Table, play_out, random_opening
from deeprl.alphago.records import Record
from deeprl.runtime.streams import Stream, derive


class Teacher:
    """Several engines work ahead. A game depends on its number alone, so their count changes nothing."""

    def __init__(self, line: Sequence[str], game: Game, seed: int, engines: int, timeout_seconds: float) -> None:
        self.seed, self.pool = seed, ThreadPoolExecutor(engines)
        self.engines = [Engine(line, game.copy(), timeout_seconds) for _ in range(engines)]
        self.idle: queue.SimpleQueue[Engine] = queue.SimpleQueue()
        for engine in self.engines:
            self.idle.put(engine)
        self.ahead: dict[int, Future[Record]] = {}

    def game(self, number: int) -> Record:
        for coming in range(number, number + 3 * len(self.engines)):
            if coming not in self.ahead:
                self.ahead[coming] = self.pool.submit(self._play, derive(self.seed, Stream.ENVIRONMENT, coming))
        return self.ahead.pop(number).result()

    def _play(self, seed: int) -> Record:
        engine, generator = self.idle.get(), np.random.default_rng(seed)
        try:
            engine.new_game(seed)
            script = random_opening(engine.game, generator)
            play_out([table := Table(engine.game, (engine, engine), script=script)])
            return engine.settle(table)
        finally:
            self.idle.put(engine)

    def close(self) -> None:
        self.pool.shutdown(wait=False, cancel_futures=True)
        for engine in self.engines:
            engine.process.kill()
        self.pool.shutdown()
        for engine in self.engines:
            engine.close()
