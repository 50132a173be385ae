"""8-bit products on a CPU without VNNI, where oneDNN would lay all the weights out again at every call.

AVX2 multiplies unsigned bytes by signed ones, and adds each pair of products into 16 bits. Widening that sum costs as
much as making it, so a *run* of eight products is added up first. That is exact for any input, as weights are rounded
until no run can overflow. An offset makes the weights unsigned, and each run starts from minus that offset's share.
"""

import math
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import float32, int32
from torch import Tensor
from torch.nn.functional import pad

from neon.lm.local.loops import Array, for_each_token, step

ZERO = 0  # inputs are signed
LARGEST = 64  # of a weight, and so their offset: with more, even a pair of products could overflow
STEPS, STEP_INPUTS, TILE_OUTPUTS = 4, 4, 16  # a tile of weights fills half of the registers, with two for each step
TILE_INPUTS = STEPS * STEP_INPUTS
TOKENS = 128  # at a time, so that their sums stay in the nearest cache
AHEAD = 4  # tiles, which are fetched from memory before they are needed
WORD = ir.IntType(32)
BYTES, SHORTS, WORDS = (ir.VectorType(ir.IntType(bits), 256 // bits) for bits in (8, 16, 32))


def in_tiles(integers: Tensor) -> Tensor:
    """Signed bytes [rows, inputs] -> [rows, tiles, STEPS, STEP_INPUTS]"""
    return pad(integers.view(torch.int8), (0, -integers.shape[1] % TILE_INPUTS)).unflatten(1, (-1, STEPS, STEP_INPUTS))


@step
def run_sums(tile: Array) -> tuple[int, int]:
    """Of one output's or one token's [STEPS, STEP_INPUTS]. Each of its two runs has one pair from each step."""
    first = second = 0
    for i in range(STEPS):
        first += tile[i, 0] + tile[i, 1]
        second += tile[i, 2] + tile[i, 3]
    return first, second


@for_each_token
def largest_runs(rows: Array) -> Array:
    largest = np.zeros(len(rows), int32)
    for row in numba.prange(len(rows)):
        for tile in range(rows.shape[1]):
            largest[row] = max(largest[row], max(run_sums(rows[row, tile])))
    return largest


def may_overflow(weights: Tensor) -> Tensor:
    """For each output, whether some input could take a run past 16 bits."""
    return torch.from_numpy(largest_runs(in_tiles(weights).abs().numpy())) > np.iinfo(np.int16).max // 127


def pack(weights: Tensor) -> Tensor:
    """[outputs, inputs] -> [panels, tiles, STEPS, TILE_OUTPUTS, STEP_INPUTS], which is the order of their use."""
    steps = in_tiles(pad(weights, (0, 0, 0, -len(weights) % TILE_OUTPUTS))).view(torch.int32)
    panels = steps.unflatten(0, (-1, TILE_OUTPUTS)).permute(0, 2, 3, 1, 4)
    return panels.contiguous().view(torch.uint8).add_(LARGEST)


class Instructions:
    """Writes LLVM's instructions, since no compiler finds these for a plain loop."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def call(self, name: str, result: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}"), operands)

    def places(self, array: Any, row: Any, kind: Any, count: int) -> list[Any]:
        """The addresses in one row of an array whose rows hold `count` values of a kind."""
        rows = self.builder.bitcast(array.data, ir.ArrayType(kind, count).as_pointer())
        return [cgutils.gep(self.builder, rows, row, column) for column in range(count)]

    def load(self, place: Any) -> Any:
        return self.builder.load(place, align=1)

    def prefetch(self, place: Any) -> None:
        for_reading, into_the_nearest_cache, as_data = map(WORD, (0, 3, 1))
        self.call("prefetch.p0", ir.VoidType(), place, for_reading, into_the_nearest_cache, as_data)

    def repeated(self, place: Any, kind: Any) -> Any:
        """A vector that has this word in each of its eight lanes."""
        first = self.builder.insert_element(WORDS(None), self.load(place), WORD(0))
        return self.builder.bitcast(self.builder.shuffle_vector(first, first, WORDS(None)), kind)

    def add_runs(self, sums: Any, start: Any, weights: list[Any], inputs: list[Any]) -> None:
        """Add two runs to each of the eight sums at an address."""
        runs = start
        for unsigned, signed in zip(weights, inputs, strict=True):
            runs = self.builder.add(runs, self.call("x86.avx2.pmadd.ub.sw", SHORTS, unsigned, signed))
        widened = self.call("x86.avx2.pmadd.wd", WORDS, runs, SHORTS([1] * SHORTS.count))
        self.builder.store(self.builder.add(self.load(sums), widened), sums, align=1)


@intrinsic
def add_tile(_: Any, weights: Any, inputs: Any, sums: Any) -> tuple[Any, Any]:
    """sums [tokens, TILE_OUTPUTS] += inputs [tokens, 1 + STEPS] times a tile of weights, which stays in registers."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        tile, tokens, totals = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        )
        code = Instructions(builder)
        held = list(map(code.load, code.places(tile, 0, BYTES, 2 * STEPS)))
        for cache_line in code.places(tile, AHEAD, BYTES, 2 * STEPS)[::2]:
            code.prefetch(cache_line)
        with cgutils.for_range(builder, builder.extract_value(tokens.shape, 0)) as token:
            start, *steps = code.places(tokens, token.index, WORD, 1 + STEPS)
            start, steps = code.repeated(start, SHORTS), [code.repeated(each, BYTES) for each in steps]
            for half, place in enumerate(code.places(totals, token.index, WORDS, 2)):
                code.add_runs(place, start, held[half::2], steps)

    return numba.void(weights, inputs, sums), write


@for_each_token
def with_starts(inputs: Array) -> Array:
    """Bytes `in_tiles` -> words [tiles, tokens, 1 + STEPS]: the starts of the two runs, and then the steps."""
    tokens, tiles = inputs.shape[:2]
    steps, out = inputs.view(int32), np.empty((tiles, tokens, 1 + STEPS), int32)
    for token in numba.prange(tokens):
        for tile in range(tiles):
            first, second = run_sums(inputs[token, tile])
            out[tile, token, 0] = (-LARGEST * first & 0xFFFF) | (-LARGEST * second << 16)
            for i in range(STEPS):
                out[tile, token, 1 + i] = steps[token, tile, i, 0]
    return out


@for_each_token
def multiply(inputs: Array, input_scales: Array, weights: Array, weight_scales: Array, out: Array) -> None:
    tiles, tokens = inputs.shape[:2]
    for panel in numba.prange(len(weights)):
        sums = np.zeros((tokens, TILE_OUTPUTS), int32)
        for tile in range(tiles):
            add_tile(weights[panel, tile], inputs[tile], sums)
        first = panel * TILE_OUTPUTS
        scales = weight_scales[first : first + TILE_OUTPUTS]
        for token in range(tokens):
            products = out[token, first : first + TILE_OUTPUTS]
            for i in range(len(scales)):
                products[i] = float32(sums[token, i]) * scales[i] * input_scales[token, 0]


class Product:
    def __init__(self, packed: Tensor, scales: Tensor) -> None:
        self.weights, self.scales = packed.numpy(), scales.numpy()

    def __call__(self, integers: Tensor, scales: Tensor) -> Tensor:
        inputs, out = in_tiles(integers).numpy(), torch.empty(len(integers), len(self.scales))
        size = math.ceil(len(inputs) / math.ceil(len(inputs) / TOKENS))
        for start in range(0, len(inputs), size):
            some = slice(start, start + size)
            multiply(with_starts(inputs[some]), scales.numpy()[some], self.weights, self.scales, out.numpy()[some])
        return out
