"""A board as text, and as a picture."""

import numpy as np
from PIL import Image, ImageDraw

from deeprl.alphago.games import COLOURS, LETTERS, Game, Position
from deeprl.interfaces import Array

SIDE = 420  # pixels
WOOD, LINE, MARK, STONES = "#dcb35c", "#5a4520", "#e5484d", {1: "#111111", -1: "#f5f5f5"}


def verdict(outcome: float) -> str:
    return f"{COLOURS[outcome < 0]} wins" if outcome else "a draw"


def _last_point(game: Game, position: Position, stones: Array) -> tuple[int, int] | None:
    move = position.history()[-1] if position.move_number() else game.pass_move
    if move == game.pass_move:
        return None
    return (int(np.count_nonzero(stones[:, move])) - 1, move) if game.drops else divmod(move, game.shape[1])


def text(game: Game, position: Position) -> str:
    """X is Black and O is White. The last move is in brackets."""
    stones = game.stones([position])[0]
    last, lines = _last_point(game, position, stones), []
    for row in reversed(range(game.shape[0])):
        line = list(f" {' '.join('.XO'[stone] for stone in stones[row])} ")
        if last and last[0] == row:
            line[2 * last[1]], line[2 * last[1] + 2] = "()"
        lines.append(f"{'' if game.drops else row + 1:>2}{''.join(line)}".rstrip())
    return "\n".join([*lines, "   " + " ".join(game.move_names if game.drops else LETTERS[: game.shape[1]])])


def picture(game: Game, position: Position) -> Array:
    stones, (height, width), cell = game.stones([position])[0], game.shape, 2 * (SIDE // max(game.shape))
    image = Image.new("RGB", (width * cell, height * cell), WOOD)
    pen, inset = ImageDraw.Draw(image), cell / 2 if game.is_go else 0  # Go is played on the lines, the others between
    for line in range(max(game.shape) + 1):
        pen.line([(inset, inset + line * cell), (width * cell - inset, inset + line * cell)], LINE, 2)
        pen.line([(inset + line * cell, inset), (inset + line * cell, height * cell - inset)], LINE, 2)
    discs = [(row, column, 0.46, STONES[stones[row, column]]) for row, column in np.argwhere(stones)]
    if last := _last_point(game, position, stones):
        discs.append((*last, 0.12, MARK))
    for row, column, radius, colour in discs:
        x, y, reach = (column + 0.5) * cell, (height - row - 0.5) * cell, radius * cell
        pen.ellipse((x - reach, y - reach, x + reach, y + reach), colour)
    return np.asarray(image.reduce(2))  # drawn at twice the size, for smooth edges
