"""What the networks are told about each point of a board, as the 16 bits of one number.

All compiled loops are in this file, as numba's cache notices a change only in the file of the function it compiled.
"""

import numba
import numpy as np

from deeprl.interfaces import Array
from deeprl.runtime.compiling import cached

PLANES = 16
OWN, OTHER, EMPTY = 1, 2, 4
SENSIBLE = 1 << 3  # a legal move that fills no eye of the mover's
LAST, BEFORE_LAST = 1 << 4, 1 << 5
LIBERTIES = 1 << 6  # three planes: the stone's chain has 1, 2 or 3
LIBERTIES_AFTER = 1 << 9  # three planes: a stone played here would have 1, 2 or 3
CAPTURES, JOINS_ATARI, GIVES_ATARI = 1 << 12, 1 << 13, 1 << 14
OWN_LINE, OTHER_LINE = 1 << 9, 1 << 12  # outside Go, three planes each: a stone here would make a line of 2, 3 or 4
PASSED = 1 << 15  # on every point, if the last move was a pass

EDGE, MANY = 3, 4  # a colour beside 0, OWN and OTHER; more liberties than are told apart
PATTERNS, TACTICS, DISTANCES = 4**8, 2**6, 5
CODES = PATTERNS + TACTICS * DISTANCES**2

_compiled = cached(nogil=True)


@_compiled
def describe(stones: Array, playable: Array, recent: Array, is_go: bool) -> Array:
    """`stones` [B, H, W] are 0, OWN or OTHER, and `playable` is alike. `recent` [B, 2] are the last moves' points."""
    count, height, width = stones.shape
    points, row = np.zeros(stones.shape, np.uint16), width + 2
    board = np.full((height + 2) * row, EDGE, np.int64)  # flat, with a border
    chains, liberties = np.zeros_like(board), np.zeros((len(board), 2 + MANY), np.int64)
    found = np.zeros(1 + MANY, np.int64)
    for index in range(count):
        for y in range(height):
            for x in range(width):
                board[(y + 1) * row + x + 1] = stones[index, y, x]
        if is_go:
            _find_chains(board, row, chains, liberties)
        for y in range(height):
            for x in range(width):
                place, point = (y + 1) * row + x + 1, y * width + x
                bits = (board[place] or EMPTY) + PASSED * (recent[index, 0] == height * width)
                bits += LAST * (recent[index, 0] == point) + BEFORE_LAST * (recent[index, 1] == point)
                if playable[index, y, x]:
                    bits += _effects(board, row, place, chains, liberties, found) if is_go else SENSIBLE
                elif is_go and board[place]:
                    bits += _plane(LIBERTIES, liberties[chains[place], 0])
                if not is_go and not board[place]:
                    bits += _plane(OWN_LINE, _in_line(board, row, place, OWN))
                    bits += _plane(OTHER_LINE, _in_line(board, row, place, OTHER))
                points[index, y, x] = bits
    return points.view(np.int16)


@_compiled
def _plane(first: int, liberties: int) -> int:
    return first << (liberties - 1) if 0 < liberties < MANY else 0


@_compiled
def _in_line(board: Array, row: int, place: int, colour: int) -> int:
    """The most stones of this colour, up to 3, that a stone here would join in one straight line."""
    most = 0
    for direction in 1, row - 1, row, row + 1:
        count = 0
        for step in direction, -direction:
            along = place + step
            while board[along] == colour:
                count, along = count + 1, along + step
        most = max(most, count)
    return min(most, 3)


@numba.njit(inline="always")
def _note(found: Array, place: int) -> None:
    """Add to a small set, which is its size and then as many members as fit."""
    is_new = found[0] < len(found) - 1
    for member in range(1, found[0] + 1):
        is_new &= found[member] != place
    if is_new:
        found[0] += 1
        found[found[0]] = place


@_compiled
def _find_chains(board: Array, row: int, chains: Array, liberties: Array) -> None:
    """A chain is named by its first stone, and keeps the set of its first liberties there."""
    chains[:], waiting = 0, np.empty_like(board)
    for first in range(len(board)):
        if chains[first] or board[first] == 0 or board[first] == EDGE:
            continue
        found, chains[first], waiting[0], left = liberties[first], first, first, 1
        found[0] = 0
        while left:
            left -= 1
            stone = waiting[left]
            for near in (stone - row, stone - 1, stone + 1, stone + row):
                if board[near] == 0:
                    _note(found, near)
                elif board[near] == board[first] and not chains[near]:
                    chains[near], waiting[left] = first, near
                    left += 1


@numba.njit(inline="always")
def _effects(board: Array, row: int, place: int, chains: Array, liberties: Array, found: Array) -> int:
    """Of a stone played here. Of the stones it captures, only its own neighbours count as liberties."""
    bits, walls, found[0] = 0, 0, 0
    for near in (place - row, place - 1, place + 1, place + row):
        left = liberties[chains[near], 0]
        if board[near] == 0 or (board[near] == OTHER and left == 1):
            bits |= CAPTURES * (board[near] == OTHER)
            _note(found, near)
        elif board[near] == OTHER:
            bits |= GIVES_ATARI * (left == 2)
        else:
            walls += 1
            bits |= JOINS_ATARI * (left == 1)
            for member in range(1, left + 1):
                if liberties[chains[near], member] != place:
                    _note(found, liberties[chains[near], member])
    threats, at_edge = 0, False
    for corner in (place - row - 1, place - row + 1, place + row - 1, place + row + 1):
        threats += board[corner] == OTHER
        at_edge |= board[corner] == EDGE
    is_eye = walls == 4 and threats + at_edge < 2 and not bits & JOINS_ATARI
    return bits + _plane(LIBERTIES_AFTER, found[0]) + SENSIBLE * (not is_eye)


@_compiled
def local_codes(points: Array) -> Array:
    """The rollout policy's two features of each sensible move, as numbers below `CODES`: [B, H, W, 2].

    One is the 3x3 pattern around it. The other is its effect on liberties, with its distance from the last two moves.
    """
    count, height, width = points.shape
    codes, board = np.zeros((count, height, width, 2), np.int32), np.full((height + 2, width + 2), EDGE, np.int32)
    for index in range(count):
        last_y = last_x = before_y = before_x = -2 * DISTANCES
        for y in range(height):
            for x in range(width):
                board[y + 1, x + 1] = points[index, y, x] & (OWN | OTHER)
                if points[index, y, x] & LAST:
                    last_y, last_x = y, x
                if points[index, y, x] & BEFORE_LAST:
                    before_y, before_x = y, x
        for y in range(height):
            for x in range(width):
                if points[index, y, x] & SENSIBLE:
                    pattern = 0
                    for near in (0, 1, 2, 3, 5, 6, 7, 8):
                        pattern = 4 * pattern + board[y + near // 3, x + near % 3]
                    tactic = points[index, y, x] // LIBERTIES_AFTER % TACTICS
                    for distance in (abs(y - last_y) + abs(x - last_x), abs(y - before_y) + abs(x - before_x)):
                        tactic = DISTANCES * tactic + min(max(distance, 1), DISTANCES) - 1
                    codes[index, y, x, 0], codes[index, y, x, 1] = pattern, PATTERNS + tactic
    return codes


@_compiled
def draw_points(points: Array, factors: Array, uniform: Array) -> Array:
    """A sensible point of each board, in proportion to the product of its codes' factors. H * W if there is none."""
    flat = points.reshape(len(points), -1)
    codes = local_codes(points).reshape(len(points), -1, 2)
    chosen, sums = np.empty(len(points), np.int64), np.empty(flat.shape[1])
    for index in range(len(points)):
        total = 0.0
        for point in range(len(sums)):
            if flat[index, point] & SENSIBLE:
                total += factors[codes[index, point, 0]] * factors[codes[index, point, 1]]
            sums[point] = total
        chosen[index] = (sums <= uniform[index] * total).sum()
    return chosen
