"""What lies between a model's matrix products, as loops that numba compiles for this CPU, once.

torch would make a pass over memory for each step of these. And as each token is worked on alone, always in the same
order, its bits do not depend on its batch. All arrays are float32 unless they say otherwise.
"""

import math

import numba
import numpy as np
from numpy import float32, int32

numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # torch's threads
# No fast-math: with it, a loop that was just compiled and one that comes from numba's cache round differently.
EXACT = {"error_model": "numpy", "cache": True}
step, for_each_token = numba.njit(**EXACT), numba.njit(parallel=True, **EXACT)
Array = np.ndarray


def use_threads(count: int) -> None:
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))


@step
def exp(x: float32) -> float32:
    """To five parts in a million, as 2**whole * e**rest. The library's exp would keep a loop from using vectors."""
    x = min(max(x, float32(-80)), float32(80))
    whole = np.floor(x * float32(1 / math.log(2)) + float32(0.5))
    rest, series = x - whole * float32(math.log(2)), float32(1 / 720)
    for term in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + float32(term)
    return series * int32((int32(whole) + 127) << 23).view(float32)


@numba.njit(fastmath={"reassoc"}, **EXACT)
def dot(a: Array, b: Array) -> float32:
    """Vectors must sum in an order of their own. In float64, that does not show."""
    total = 0.0
    for i in range(len(a)):
        total += np.float64(a[i]) * b[i]
    return float32(total)


@numba.njit(fastmath={"reassoc"}, **EXACT)
def dots(query: Array, keys: Array, chosen: Array) -> Array:
    """`dot` with each chosen key. The rows are indexed in place, since making a view costs as much as its product."""
    products = np.empty(len(chosen), float32)
    for place, row in enumerate(chosen):
        total = 0.0
        for i in range(len(query)):
            total += np.float64(query[i]) * keys[row, i]
        products[place] = total
    return products


@step
def softmax(scores: Array, other: float32) -> float32:
    """In place, over the scores and one other, whose share it gives."""
    top = other
    for i in range(len(scores)):
        top = max(top, scores[i])
    for i in range(len(scores)):
        scores[i] = exp(scores[i] - top)
    total = others = exp(other - top)
    for i in range(len(scores)):
        total += scores[i]
    for i in range(len(scores)):
        scores[i] /= total
    return others / total


@step
def mix(target: Array, kept: float32, values: Array, chosen: Array, weights: Array) -> None:
    """`target` becomes the share `kept` of itself, plus the weighted sum of the chosen values."""
    for i in range(len(target)):
        target[i] *= kept
    for place, row in enumerate(chosen):
        weight = weights[place]
        for i in range(len(target)):
            target[i] += weight * values[row, i]


@step
def butterfly(first: Array, second: Array) -> None:
    for i in range(len(first)):
        first[i], second[i] = first[i] + second[i], first[i] - second[i]


@step
def largest_size(row: Array) -> float32:
    """Without their signs, floats are in the order of their bits, with NaN last."""
    bits, largest = row.view(int32), int32(0)
    for i in range(len(bits)):
        largest = max(largest, int32(bits[i] & 0x7FFFFFFF))
    return int32(largest).view(float32)


@for_each_token
def turn_and_round(rows: Array, signs: Array, parts: int, largest: int, zero: int, out: Array, scales: Array) -> None:
    """Cut each row into `parts`, mix those by a Hadamard matrix, and round to bytes from zero ± largest."""
    width = rows.shape[1]
    for token in numba.prange(len(rows)):
        row, rounded, turned = rows[token], out[token], np.empty(width, float32)
        for i in range(width):
            turned[i] = row[i] * signs[i]
        span = width // parts
        while span < width:
            for start in range(0, width, 2 * span):
                butterfly(turned[start : start + span], turned[start + span : start + 2 * span])
            span *= 2
        size = largest_size(turned) + float32(1e-30)
        scales[token], factor = size / float32(largest), float32(largest) / size
        for i in range(width):
            rounded[i] = int32(np.rint(turned[i] * factor)) + zero


@for_each_token
def rms_norm(rows: Array, weight: Array, epsilon: float, out: Array) -> None:
    for token in numba.prange(len(rows)):
        row, normed = rows[token], out[token]
        factor = float32(1 / math.sqrt(dot(row, row) / len(row) + epsilon))
        for i in range(len(row)):
            normed[i] = row[i] * factor * weight[i]


@for_each_token
def gate(both: Array, out: Array) -> None:
    """SiLU of each row's first half, times its second half."""
    width = out.shape[1]
    for token in numba.prange(len(both)):
        gates, values, gated = both[token, :width], both[token, width:], out[token]
        for i in range(width):
            gated[i] = gates[i] * values[i] / (float32(1) + exp(-gates[i]))


@for_each_token
def rotate(heads: Array, count: int, cosines: Array, sines: Array) -> None:
    """Rotary positions, in place, for the first `count` of heads [tokens, heads, d]."""
    half = heads.shape[2] // 2
    for token in numba.prange(len(heads)):
        cos, sin = cosines[token], sines[token]
        for head in range(count):
            x, y = heads[token, head, :half], heads[token, head, half:]
            for i in range(half):
                x[i], y[i] = x[i] * cos[i] - y[i] * sin[i], y[i] * cos[i] + x[i] * sin[i]


@for_each_token
def attend(queries: Array, keys: Array, values: Array, lanes: Array, sees: Array, out: Array, masses: Array) -> None:
    """Add each token's own tree to `out`, its attention to the trunk, whose softmax had the log denominator `masses`.

    queries, out [tokens, kv_heads, group, d]; keys, values [lanes, kv_heads, nodes, d]; sees [tokens, nodes], of bools.
    """
    tokens, kv_heads, group, _ = queries.shape
    for job in numba.prange(kv_heads * tokens):  # by head first, so that threads get equal shares of long rows
        head, token = job // tokens, job % tokens
        own_keys, own_values, seen = keys[lanes[token], head], values[lanes[token], head], np.flatnonzero(sees[token])
        for member in range(group):
            weights = dots(queries[token, head, member], own_keys, seen)
            trunk_weight = softmax(weights, masses[token, head, member])
            mix(out[token, head, member], trunk_weight, own_values, seen, weights)
