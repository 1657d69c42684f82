"""Compile for a card that is not there, and check each launch against its binary.

Run as a module, this sends typical blocks through every kernel and prints what the
compiler made of them, as JSON. Nothing is executed.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from . import cupy

BINARIES = []


class RawModule:
    def __init__(self, *, path):
        self.path = Path(path)

    def get_function(self, name):
        return RawKernel(self.path, name)


class RawKernel:
    """Refuses what the driver would, or would misread."""

    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, path, name):
        from triton import knobs

        self.ptx = path.with_suffix(".ptx").read_text()
        self.metadata = json.loads(path.with_suffix(".json").read_text())
        usage = subprocess.check_output(
            [knobs.nvidia.cuobjdump.path, "-res-usage", path], text=True
        )
        assert f"Function {name}:" in usage
        found = dict(re.findall(r"(REG|STACK):(\d+)", usage))
        BINARIES.append(
            {
                "kernel": name,
                "file": Path(re.search(r'\.file\s+1 "(.*?)"', self.ptx)[1]).stem,
                "registers": int(found["REG"]),
                "spilled": int(found["STACK"]),
                "shared": self.metadata["shared"],
                "products": sorted(
                    set(re.findall(r"\b(?:wg)?mma\.\S*\.m\d\S+", self.ptx))
                ),
            }
        )

    def __call__(self, grid, block, arguments, *, shared_mem):
        declared = re.findall(r"\.param (\.\w+)( \.ptr)?[^,)]*_param_\d+", self.ptx)
        assert len(declared) == len(arguments)
        for (kind, pointer), value in zip(declared, arguments, strict=True):
            assert kind == ".u64"
            null = isinstance(value, np.uint64) and value == 0
            assert null or isinstance(value, cupy.ndarray if pointer else np.int64)
        assert block == (int(re.search(r"\.reqntid (\d+)", self.ptx)[1]),)
        assert isinstance(grid, tuple) and 0 < grid[0] < 2**31
        assert self.metadata["shared"] == shared_mem <= cupy.card.shared_memory
        assert shared_mem <= self.max_dynamic_shared_size_bytes
        assert not self.metadata["global_scratch_size"]
        assert not self.metadata["profile_scratch_size"]


def install():
    cupy.RawModule = RawModule
    sys.modules["cupy"] = cupy


def _launch_everything(columns, dtype, *, by_column=False, weighted=False):
    from oddsmith.compute.blocks import Block
    from oddsmith.compute.cuda import columns as by_columns
    from oddsmith.compute.cuda import scores, search
    from oddsmith.compute.jit import NO_FLOATS
    from oddsmith.compute.likelihood import log_likelihood
    from oddsmith.compute.products import Group, cross_products

    rows, shift = 200, np.zeros(columns)
    x = np.random.default_rng(0).uniform(0, 99, (rows, columns)).astype(dtype)
    x = cupy.asarray(np.asfortranarray(x) if by_column else x)
    y, order = cupy.zeros(rows), cupy.arange(rows)
    weight = y if weighted else NO_FLOATS
    cross_products(x, np.zeros(columns + 1), [(0, Group(weight))], y=y)
    cross_products(x, shift, [(0, Group(weight, order))])
    cross_products(x, shift, [(0, Group(y))], reach=True)
    for count in (1, 4):
        beta = np.zeros((count, 1 + columns))
        log_likelihood(
            Block(x, order, weight, weight), shift, beta, probabilities=weighted
        )
    scores.squared_lengths(x, shift, np.zeros((2, columns, 1 + columns)))
    scores.scaled_squares(x, shift, *np.ones((2, 2, columns)))
    by_columns.column_sums(x, weight, order, shift, shift)
    index = search._Index(x, np.ones(columns))
    for exact in (False, True):
        index.nearest(x[:3], 11, exact)


CASES = {
    "target": lambda: _launch_everything(100, np.float64),
    "single": lambda: _launch_everything(16, np.float32, weighted=True),
    "wide": lambda: _launch_everything(301, np.uint8, by_column=True),
}

if __name__ == "__main__":
    install()
    case, cupy.card.capability, kilobytes = sys.argv[1:]
    cupy.card.shared_memory = int(kilobytes) * 1024
    with np.errstate(all="ignore"):  # nothing runs, so every result is rubbish
        CASES[case]()
    print(json.dumps(BINARIES))
