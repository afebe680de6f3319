"""Go records in the Smart Game Format."""

import codecs
import contextlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from sgfmill import sgf, sgf_grammar, sgf_properties

from deeprl.alphago.games import Game, IllegalMoveError
from deeprl.alphago.records import Record
from deeprl.errors import UserError

SUFFIXES = (".sgf", ".mgt")
LARGEST_FILE = 2**28  # bytes
WINNERS = {b"B+": 1.0, b"W+": -1.0, b"0": 0.0, b"DRAW": 0.0, b"JIGO": 0.0}


class SkippedError(Exception):
    """Its arguments are the kind of reason, by which games are counted, and the particulars."""


@dataclass
class Collection:
    records: list[Record] = field(default_factory=list)
    skipped: list[dict[str, Any]] = field(default_factory=list)

    def reasons(self) -> str:
        counts = Counter(one["reason"] for one in self.skipped)
        return ", ".join(f"{count:,} {reason}" for reason, count in counts.most_common())


def read(path: Path, game: Game) -> Collection:
    """A file, or the SGF files in a folder and below it."""
    found, files = Collection(), [path]
    if path.is_dir():
        files = sorted(one for one in path.rglob("*") if one.suffix.lower() in SUFFIXES and one.is_file())
    for file in files:
        if file.name.startswith("._"):  # macOS keeps a file's attributes under such a name
            continue
        for number, tree in enumerate(_trees(_content(file)), 1):
            try:
                found.records.append(_record(tree, game))
            except SkippedError as skipped:
                reason, detail = skipped.args
                found.skipped.append({"file": str(file), "game": number, "reason": reason, "detail": detail})
    if found.skipped and not found.records:
        first = found.skipped[0]
        raise UserError(
            f"data={path} has no game for env={game.name}. Skipped: {found.reasons()}. "
            f"In {first['file']}, {first['detail']}."
        )
    if not found.records:
        raise UserError(f"data={path} holds no .sgf file.")
    return found


def _content(file: Path) -> bytes:
    """As UTF-8. In Shift JIS, GBK and Big5, a character's second byte can look like SGF's `]` or its escape."""
    try:
        if file.stat().st_size > LARGEST_FILE:
            raise UserError(f"{file} is larger than {LARGEST_FILE // 2**20} MiB. Split it into several files.")
        content = file.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from None
    with contextlib.suppress(UnicodeError):  # an editor that saves as Unicode leaves CA[] as it was
        return content.decode(json.detect_encoding(content)).encode()
    with contextlib.suppress(LookupError, ValueError):
        declared = re.findall(rb"CA\s*\[\s*([\w-]+)", content)[0].decode()
        return content.decode(codecs.lookup(declared).name.replace("gb2312", "gbk"), "replace").encode()
    return content


def _trees(content: bytes) -> Iterator[Any]:
    """The games of a file. None ends them where it is damaged, as nothing tells where a next game would begin."""
    start = 0
    while True:
        tokens, end = sgf_grammar.tokenise(content, start)
        if start and not tokens:
            return
        try:
            yield sgf_grammar.parse_sgf_game(content[start:end])
        except ValueError:
            yield None
            return
        start = end


def _record(tree: Any, game: Game) -> Record:
    """Of the main line."""
    if tree is None:
        raise SkippedError("damaged", "the text from this game on is not whole SGF")
    nodes = list(sgf_grammar.main_sequence_iter(tree))
    facts = {name: values[0].strip().upper() for node in reversed(nodes) for name, values in node.items()}
    if facts.get("GM", b"1") not in (b"1", b""):
        raise SkippedError("of another game", "GM is not 1")
    sides = (facts.get("SZ") or b"19").decode(errors="replace").split(":")
    if {side.strip() for side in sides} != {str(game.shape[0])}:
        raise SkippedError("of another size", f"the board is {sides[0][:9]}x{sides[-1][:9]}")
    setup, moves = _moves(nodes, game)
    try:
        position, places = game.replay(setup + moves)
    except IllegalMoveError as error:
        raise SkippedError("with an illegal move", f"a move is illegal: {error}") from None
    history, komi, result = np.array(position.history(), np.int16), _number(facts.get("KM", b"")), facts.get("RE", b"")
    komi = komi if abs(komi) <= game.points else 0.0
    lessons = [
        place
        for place, (_, move) in zip(places[len(setup) :], moves, strict=True)
        if place < len(history) and history[place] == move  # not the passes after which play went on
    ]
    outcome = next((value for start, value in WINNERS.items() if result.startswith(start)), math.nan)
    owners = game.owners(position) if position.is_terminal() else None
    if owners is not None and owners.sum() - komi != outcome * (_number(result[2:]) if outcome else 0):
        owners = None  # the players took dead stones off
    return Record(history, np.unique(lessons).astype(np.int16), komi, outcome, owners, result[2:3] == b"R")


def _moves(nodes: list[dict[str, list[bytes]]], game: Game) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """The stones that are set up, and the moves, each as (player, move)."""
    size, setup = game.shape[0], dict[int, int | None]()
    moves: list[tuple[int, int]] = []
    presenter = sgf_properties.Presenter(size, "UTF-8")
    try:
        for node in nodes:
            for name, player in ("AE", None), ("AB", 0), ("AW", 1):
                if points := name in node and presenter.interpret(name, node[name]):
                    if moves:
                        raise SkippedError("edited in mid-game", "stones are added or removed between moves")
                    setup |= {row * size + column: player for row, column in sorted(points)}
            for name in [name for name in node if name in ("B", "W")]:
                point = presenter.interpret(name, [node[name][0].strip()])
                moves.append((int(name == "W"), game.pass_move if point is None else point[0] * size + point[1]))
    except ValueError:
        raise SkippedError("with an illegal move", "a move is illegal: it is not on the board") from None
    stones = [(player, point) for point, player in setup.items() if player is not None]
    handicap = next((place for place, (player, _) in enumerate(moves) if player), len(moves))
    if handicap > 1:  # written as moves of Black's
        stones, moves = stones + moves[:handicap], moves[handicap:]
    if not moves:
        raise SkippedError("without moves", "there is no move")
    return stones, moves


def _number(text: bytes) -> float:
    with contextlib.suppress(ValueError):
        return float(text.replace(b",", b"."))
    return math.nan


def result_of(record: Record) -> str:
    """As SGF and GTP write it, such as W+2.5. A game that is neither counted nor resigned was forfeited."""
    if not record.outcome:
        return "0"
    margin = "F" if record.owners is None else f"{abs(record.owners.sum() - record.komi):g}"
    return f"{'B' if record.outcome > 0 else 'W'}+{'R' if record.resigned else margin}"


def write(record: Record, game: Game, black: str, white: str) -> bytes:
    tree = sgf.Sgf_game(game.shape[0])
    for name, value in {"KM": record.komi, "RU": "Chinese", "PB": black, "PW": white, "RE": result_of(record)}.items():
        tree.root.set(name, value)
    for place, move in enumerate(record.moves.tolist()):
        point = None if move == game.pass_move else divmod(move, game.shape[0])
        tree.extend_main_sequence().set_move("bw"[place % 2], point)
    return bytes(tree.serialise())
