"""Another Go program as a `Player`, over the Go Text Protocol."""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from deeprl.alphago.games import Game, IllegalMoveError, Position
from deeprl.alphago.players import RESIGN, Choices, Table
from deeprl.alphago.records import Record
from deeprl.errors import UserError

DEBIAN_GAMES = "/usr/games"  # where Debian puts gnugo, and not on every user's PATH
GNU_GO = ("--mode", "gtp", "--chinese-rules", "--positional-superko", "--capture-all-dead")  # our rules


def command_line(command: str) -> list[str] | None:
    """None if the program is not installed. No shell sees the command."""
    try:
        program, *arguments = shlex.split(command, posix=os.name == "posix")
    except ValueError:
        raise UserError(f"'{command}' is not a command: it is empty, or a quote is not closed.") from None
    program = os.path.expanduser(program.strip('"'))
    path = shutil.which(program) or shutil.which(program, path=DEBIAN_GAMES)
    return [path, *(GNU_GO if Path(path).stem == "gnugo" else ()), *arguments] if path else None


class Engine:
    """It plays one game at a time."""

    def __init__(self, line: Sequence[str], game: Game, timeout_seconds: float) -> None:
        self.name, self.game, self.timeout_seconds = Path(line[0]).name, game, timeout_seconds
        self.errors, self.told = tempfile.TemporaryFile(), list[int]()  # noqa: SIM115
        try:  # in its own session, so that Ctrl-C reaches only us
            self.process = subprocess.Popen(
                line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.errors, start_new_session=True
            )
        except OSError as error:
            raise UserError(f"Cannot start {line[0]}: {error.strerror}.") from None

    def new_game(self, seed: int) -> None:
        for command in f"boardsize {self.game.shape[0]}", "clear_board", f"komi {self.game.komi}":
            self.ask(command)
        self.ask(f"set_random_seed {seed}", optional=True)  # GNU Go's
        self.told = []

    def choose(self, positions: Sequence[Position]) -> Choices:
        (position,) = positions
        self._catch_up(position)
        answer = self.ask(f"genmove {'bw'[len(self.told) % 2]}")
        if answer.lower() == "resign":
            return [(RESIGN, -1.0)]
        with contextlib.suppress(IllegalMoveError):
            if (move := self.game.move_of(answer)) in position.legal_actions():
                self.told.append(move)
                return [(move, 0.0)]
        raise UserError(f"{self.name} played '{answer[:40]}', which is not a legal move there.")

    def settle(self, table: Table) -> Record:
        """The record of its finished game. An engine may pass with dead stones on the board: those it names go."""
        record = table.record()
        if record.owners is not None:
            self._catch_up(table.position)
            dead = [self.game.move_of(name) for name in self.ask("final_status_list dead", optional=True).split()]
            record.owners, record.outcome = self.game.count(table.position, dead)
        return record

    def _catch_up(self, position: Position) -> None:
        for move in position.history()[len(self.told) :]:
            self.ask(f"play {'bw'[len(self.told) % 2]} {self.game.move_names[move]}")
            self.told.append(move)

    def ask(self, command: str, optional: bool = False) -> str:
        """An `optional` command that it refuses has an empty answer."""
        assert self.process.stdin and self.process.stdout
        timer, reply = threading.Timer(self.timeout_seconds, self.process.kill), ""
        timer.start()
        try:
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.write(f"{command}\n".encode())
                self.process.stdin.flush()
            for line in self.process.stdout:
                if reply and not line.strip():
                    break
                reply += line.decode(errors="replace") if reply or line.startswith((b"=", b"?")) else ""
            else:
                self.errors.seek(0)
                said = self.errors.read().decode(errors="replace").strip()[-300:]
                raise UserError(
                    f"{self.name} ended, or took over env.timeout_seconds={self.timeout_seconds:g}, before it answered "
                    f"'{command}'. Does the command start it in GTP mode? {said}".strip()
                )
        finally:
            timer.cancel()
        if reply.startswith("?") and not optional:
            raise UserError(f"{self.name} refused '{command}': {reply[1:].strip()}")
        return reply[1:].strip() if reply.startswith("=") else ""

    def close(self) -> None:
        self.process.kill()
        with contextlib.suppress(BrokenPipeError), self.process, self.errors:
            pass  # leaving them closes the pipes, and waits
