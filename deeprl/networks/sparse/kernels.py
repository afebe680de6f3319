"""The compiled loops. `forward`, `dense_backward` and `backward` each take a share of a batch.

A map is flat, with its channels last, so one line of a window is `size * channels` neighbouring numbers. The image is
the first map: each of its pixels is a 4x4 patch of all planes.

A thread holds one row's maps, which stay in its cache, and changes them from row to row. For the backward pass, the
forward pass logs the pixels that it changed. Only the last map is logged whole.

All compiled loops are in this file, as numba's cache notices a change only in the file of the function it compiled.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import uint64 as unsigned  # an index of this type needs no test for its sign

from deeprl.interfaces import Array
from deeprl.networks.sparse.vectors import floats, load, nonzero_bits, plus, relu, shifted, store
from deeprl.runtime.compiling import cached

type Arrays = tuple[Array, ...]  # one for each convolution

_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "no_cfunc_wrapper": True}

# For each byte: the places of its set bits, and their number.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_PLACES, _COUNTS = np.argsort(1 - _BITS, kind="stable").astype(np.uint32), _BITS.sum(1, np.uint8)


_compiled = cached(nogil=True, **_OPTIONS)  # an entry from Python


def _inner(function: Callable[..., Any]) -> Any:
    """Compiled into its callers. It allocates nothing, so counting references to its arrays would be pure cost."""
    options: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
    return numba.njit(**_OPTIONS, **options)(function)


class Images(NamedTuple):
    planes: Array  # [B, C, H, W], in bytes
    quads: Array  # [B, C, H * W / 4]: the same memory, with four bytes as one number
    gain: np.float32
    offset: Array


class Layer(NamedTuple):
    """A convolution and its ReLU."""

    weights: Array  # forward: [window, filters]. Backward: [window / piece, filters, piece]
    bias: Array
    corners: Array  # the first pixel of each position's window
    size: int  # of a window's side, in pixels
    width: int  # of the map that it reads
    channels: int
    piece: int  # how much of a window the backward pass takes at once: 16 or 32 numbers


class Work(NamedTuple):
    """A thread's memory. `room` is the most values that it will list at once."""

    image: Array
    maps: Arrays
    differences: Array
    changed: Array  # for each map, a flag for each pixel
    listed: Array  # for each map, the pixels that are flagged
    counts: Array  # and their number
    every: Array  # 0, 1, 2...
    firsts: Array  # see `_list_nonzero`
    places: Array

    @staticmethod
    def of(images: Images, maps: Arrays, room: int) -> Work:
        quads, depth = images.quads.shape[2], len(maps)
        return Work(
            np.empty(images.offset.size, np.float32),
            maps,
            np.empty(quads, np.uint32),
            np.empty((depth + 1, quads), np.uint8),
            np.empty((depth + 1, quads), np.uint32),
            np.empty(depth + 1, np.int64),
            np.arange(room // 16, dtype=np.uint32),
            np.empty(room // 16 + 1, np.uint32),
            np.empty(room, np.uint32),
        )


@_compiled
def forward(
    images: Images, layers: tuple[Layer, ...], dense: Array, logs: Arrays, out: Array, work: Work, start: int, stop: int
) -> None:
    """Writes each convolution's log, and adds the last map times `dense` to `out`."""
    for row in range(start, stop):
        _compare(images, layers, row, row - 1 if row > start else -1, work)
        _read(images, row, work)
        for depth in range(len(layers)):
            layer, made, positions = layers[depth], work.maps[depth], work.listed[depth + 1, : work.counts[depth + 1]]
            if depth == 0:
                _convolve(work.image, layer, positions, made)
            else:
                _convolve_nonzero(work.maps[depth - 1], layer, positions, made, work)
            _copy(layers, depth, logs[depth][row], work, True)
    # The rows take turns at each part of the large matrix, while that is in the cache.
    features, (inputs, units) = logs[-1][start:stop].reshape(-1), dense.shape
    span = min(inputs & -inputs, 128)  # a power of two that divides them
    _list_nonzero(features, span, work.every[: len(features) // span], work)
    for part in range(inputs // span):
        for row in range(stop - start):
            first = row * (inputs // span) + part
            listed = work.places[work.firsts[first] : work.firsts[first + 1]]
            _add_rows(out, (start + row) * units, features, listed, dense, -row * inputs, units)


@_compiled
def dense_backward(
    features: Array, dense: Array, d_out: Array, d_features: Array, d_dense: Array, work: Work, start: int, stop: int
) -> None:
    """For these features, of all rows. `d_features` is written only where the feature is not 0."""
    rows, units = d_out.shape
    span = -(-rows // 16) * 16
    columns = np.zeros(16 * span, np.float32)  # read across the batch, each number would miss the cache
    for first in range(start, stop, 16):
        for row in range(rows):
            for column in range(16):
                columns[unsigned(column * span + row)] = features[row, first + column]
        _list_nonzero(columns, span, work.every[:16], work)
        for column in range(16):
            feature, listed = first + column, work.places[work.firsts[column] : work.firsts[column + 1]]
            for unit in range(units):
                d_dense[feature, unit] = 0
            for place in listed:
                row, value, total = place - column * span, columns[place], np.float32(0)
                for unit in range(units):
                    total += dense[feature, unit] * d_out[row, unit]
                    d_dense[feature, unit] += value * d_out[row, unit]
                d_features[row, feature] = total


@_compiled
def backward(
    images: Images,
    layers: tuple[Layer, ...],
    logs: Arrays,
    d_features: Array,
    d_weights: Arrays,
    d_biases: Arrays,
    d_maps: Arrays,
    work: Work,
    start: int,
    stop: int,
) -> None:
    """Adds to the gradients of each convolution's parameters, for a share of the rows that `forward` has had.

    While a window stays the same from row to row, its gradients add up in `d_maps`. Their sum is passed on once.
    """
    _compare(images, layers, start, -1, work)
    for row in range(start, stop):
        _read(images, row, work)
        for depth in range(len(layers)):
            _copy(layers, depth, logs[depth][row], work, False)
        _compare(images, layers, row, row + 1 if row + 1 < stop else -1, work)
        features, d_last = work.maps[-1], d_maps[-1]
        for at in range(len(features)):
            gradient = d_features[row, at]
            d_last[at] += gradient if features[at] != 0 else np.float32(0)
        for depth in range(len(layers) - 1, -1, -1):
            layer, made, d_made, d_bias = layers[depth], work.maps[depth], d_maps[depth], d_biases[depth]
            positions, filters = work.listed[depth + 1, : work.counts[depth + 1]], len(d_bias)
            given, d_given = (work.maps[depth - 1], d_maps[depth - 1]) if depth else (work.image, work.image[:0])
            _list_nonzero(made, filters, positions, work)
            if layer.piece == 32:
                _spread_by_32(d_made, layer, positions, given, d_weights[depth], d_given, work)
            else:
                _spread_by_16(d_made, layer, positions, given, d_weights[depth], d_given, work)
            for number in range(len(positions)):
                first = positions[number] * filters
                for place in work.places[work.firsts[number] : work.firsts[number + 1]]:
                    d_bias[unsigned(place - first)] += d_made[place]
                for at in range(filters):
                    d_made[unsigned(first + at)] = 0


@_inner
def _compare(images: Images, layers: tuple[Layer, ...], row: int, other: int, work: Work) -> None:
    """Lists the pixels of each map that may differ between two rows. If the other is -1, that is all of them."""
    _, planes, height, width = images.planes.shape
    height, width, differences = height // 4, width // 4, work.differences
    for at in range(len(differences)):
        differences[at] = other < 0
    for plane in range(planes if other >= 0 else 0):
        ours, theirs = images.quads[row, plane], images.quads[other, plane]
        for at in range(len(differences)):
            differences[at] |= ours[at] ^ theirs[at]
    for top in range(height):
        for left in range(width):
            found = 0
            for line in range(4):
                found |= differences[unsigned((4 * top + line) * width + left)]
            work.changed[0, unsigned(top * width + left)] = found != 0
    _list_changed(0, height * width, work)
    for depth in range(len(layers)):
        layer, given, made = layers[depth], work.changed[depth], work.changed[depth + 1]
        for position in range(len(layer.corners)):
            made[position] = 0
        for line in range(layer.size):
            for at in range(line * layer.width, line * layer.width + layer.size):
                for position in range(len(layer.corners)):
                    made[position] |= given[unsigned(layer.corners[position] + at)]
        _list_changed(depth + 1, len(layer.corners), work)


@_inner
def _copy(layers: tuple[Layer, ...], depth: int, log: Array, work: Work, to_log: bool) -> None:
    """Between a map and one row's log of it."""
    made, filters, is_last = work.maps[depth], len(layers[depth].bias), depth == len(layers) - 1
    pixels = work.every[: len(made) // filters] if is_last else work.listed[depth + 1, : work.counts[depth + 1]]
    for number in range(len(pixels)):
        for first in range(0, filters, 16):
            in_map, in_log = pixels[number] * filters + first, number * filters + first
            if to_log:
                store(log, in_log, load(made, in_map, 16))
            else:
                store(made, in_map, load(log, in_log, 16))


@_inner
def _list_changed(depth: int, pixels: int, work: Work) -> None:
    count, changed, listed = 0, work.changed[depth], work.listed[depth]
    for pixel in range(pixels):
        listed[unsigned(count)] = pixel
        count += changed[pixel]
    work.counts[depth] = count


@_inner
def _list_nonzero(values: Array, span: int, chosen: Array, work: Work) -> None:
    """Afterwards `places[firsts[i] : firsts[i + 1]]` are those of the nonzero values in the i-th chosen span."""
    count = work.firsts[0] = 0
    for number in range(len(chosen)):
        for start in range(chosen[number] * span, (chosen[number] + 1) * span, 8):
            bits = nonzero_bits(load(values, start, 8))
            store(work.places, count, shifted(load(_PLACES, bits * unsigned(8), 8), start))
            count += _COUNTS[bits]
        work.firsts[unsigned(number + 1)] = count


@_inner
def _read(images: Images, row: int, work: Work) -> None:
    """Brings the listed patches of the image up to this row."""
    _, planes, height, width = images.planes.shape
    given = images.planes[row]
    for patch in work.listed[0, : work.counts[0]]:
        top = patch // (width // 4)
        for plane in range(planes):
            for line in range(4):
                at = (plane * height + 3 * top + line) * width + 4 * patch
                quad = plus(load(images.offset, at, 4), images.gain, floats(load(given, at, 4)))
                store(work.image, ((patch * planes + plane) * 4 + line) * 4, quad)


@_inner
def _convolve(given: Array, layer: Layer, positions: Array, made: Array) -> None:
    """Four windows at once, so that each weight that is loaded serves four sums."""
    weights, bias, corners, size, width, channels, _ = layer
    filters, last = len(bias), len(positions) - 1
    for first in range(0, filters, 16):
        for number in range(0, len(positions), 4):
            p0, p1 = positions[number], positions[min(number + 1, last)]
            p2, p3 = positions[min(number + 2, last)], positions[min(number + 3, last)]
            a0, a1 = corners[p0] * channels, corners[p1] * channels
            a2, a3 = corners[p2] * channels, corners[p3] * channels
            s0 = s1 = s2 = s3 = load(bias, first, 16)
            for line in range(size):
                for place in range(size * channels):
                    at = line * width * channels + place
                    row = load(weights, (line * size * channels + place) * filters + first, 16)
                    s0, s1 = plus(s0, given[unsigned(a0 + at)], row), plus(s1, given[unsigned(a1 + at)], row)
                    s2, s3 = plus(s2, given[unsigned(a2 + at)], row), plus(s3, given[unsigned(a3 + at)], row)
            store(made, p0 * filters + first, relu(s0))
            store(made, p1 * filters + first, relu(s1))
            store(made, p2 * filters + first, relu(s2))
            store(made, p3 * filters + first, relu(s3))


@_inner
def _convolve_nonzero(given: Array, layer: Layer, positions: Array, made: Array, work: Work) -> None:
    weights, bias, corners, size, width, channels, _ = layer
    filters = len(bias)
    _list_nonzero(given, channels, work.every[: len(given) // channels], work)
    for position in positions:
        for first in range(0, filters, 16):
            store(made, position * filters + first, load(bias, first, 16))
    for line in range(size):
        for position in positions:
            pixel = corners[position] + line * width
            listed = work.places[work.firsts[unsigned(pixel)] : work.firsts[unsigned(pixel + size)]]
            _add_rows(made, position * filters, given, listed, weights, (line * size - pixel) * channels, filters)
    for position in positions:
        for at in range(position * filters, (position + 1) * filters, 16):
            store(made, at, relu(load(made, at, 16)))


def _row_adder(piece: int) -> Any:
    def add_rows(out: Array, at: int, values: Array, listed: Array, matrix: Array, shift: int, columns: int) -> None:
        for column in range(0, columns, piece):
            total = load(out, at + column, piece)
            for number in range(len(listed)):
                place = listed[number]
                total = plus(total, values[place], load(matrix, (place + shift) * columns + column, piece))
            store(out, at + column, total)

    return _inner(add_rows)


_add_by_16, _add_by_32, _add_by_64 = map(_row_adder, (16, 32, 64))


@_inner
def _add_rows(out: Array, at: int, values: Array, listed: Array, matrix: Array, shift: int, columns: int) -> None:
    """`out[at : at + columns] += values[place] * matrix[place + shift]`, for each listed place."""
    if columns % 64 == 0:
        _add_by_64(out, at, values, listed, matrix, shift, columns)
    elif columns % 32 == 0:
        _add_by_32(out, at, values, listed, matrix, shift, columns)
    else:
        _add_by_16(out, at, values, listed, matrix, shift, columns)


def _spreader(piece: int) -> Any:
    def spread(
        d_made: Array, layer: Layer, positions: Array, given: Array, d_weights: Array, d_given: Array, work: Work
    ) -> None:
        """Each listed output adds to the gradients of its filter and, unless `d_given` is empty, of its window."""
        weights, bias, corners, size, width, channels, _ = layer
        for start in range(0, size * size * channels, piece):
            within = start + start // (size * channels) * (width - size) * channels
            for number in range(len(positions)):
                position, listed = positions[number], range(work.firsts[number], work.firsts[number + 1])
                at, shift = corners[position] * channels + within, (start - position * piece) * len(bias)
                values = load(given, at, piece)
                if len(d_given):
                    total = load(d_given, at, piece)
                    for entry in listed:
                        place = work.places[unsigned(entry)]
                        gradient, of = d_made[place], place * piece + shift
                        total = plus(total, gradient, load(weights, of, piece))
                        store(d_weights, of, plus(load(d_weights, of, piece), gradient, values))
                    store(d_given, at, total)
                else:
                    for entry in listed:
                        place = work.places[unsigned(entry)]
                        gradient, of = d_made[place], place * piece + shift
                        store(d_weights, of, plus(load(d_weights, of, piece), gradient, values))

    return _inner(spread)


_spread_by_16, _spread_by_32 = map(_spreader, (16, 32))
