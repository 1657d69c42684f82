"""The GPU path, where there is no GPU: its logic, its binaries and its errors."""

import importlib.util
import json
import os
import re
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import oddsmith as od
from oddsmith.compute import device

HERE = Path(__file__).parent
# For each case of card/compiler.py: compute capability, and shared memory in KiB.
CARDS = {"target": (90, 227), "single": (90, 227), "wide": (89, 99)}
needs_triton = pytest.mark.skipif(
    not (
        importlib.util.find_spec("triton") or os.environ.get("ODDSMITH_REQUIRE_SHARED")
    ),
    reason="needs Triton",
)


def python(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=HERE, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def runs():
    """What each process prints. They share the cores, since each takes only one."""
    commands = {"interpreter": ["pytest", "card"]} | {
        case: ["card.compiler", case, *map(str, card)] for case, card in CARDS.items()
    }
    with ThreadPoolExecutor(2) as pool:
        yield {name: pool.submit(python, "-m", *own) for name, own in commands.items()}


@needs_triton
def test_the_kernels_in_the_interpreter(runs):
    assert " passed" in runs["interpreter"].result()


@needs_triton
@pytest.mark.parametrize("case", CARDS)
def test_every_kernel_compiles_for_a_card(case, runs):
    binaries = json.loads(runs[case].result())
    products = {f"{b['file']}.{b['kernel']}": " ".join(b["products"]) for b in binaries}
    written = {
        f"{path.stem}.{name}"
        for path in (Path(device.__file__).parent / "cuda").glob("*.py")
        for name in re.findall(r"@Kernel\ndef (\w+)", path.read_text(encoding="utf-8"))
    }
    assert written - set(products) == (
        {"likelihood._binary"} if case == "wide" else set()
    )
    # The assembler may park a value or two. A tile that spills takes hundreds of bytes.
    assert [b for b in binaries if b["spilled"] > 16] == []
    if CARDS[case][0] == 90:
        assert "wgmma" in products["rounded._maxima"]
        assert ".f32.f16.f16" in products["rounded._maxima"]
        for name in ("products._products", "scores._linear", "scores._quadratic"):
            assert "m16n8k16.row.col.f64.f64.f64.f64" in products[name]


def test_a_missing_extra_or_card_is_an_error(monkeypatch):
    def no_card():
        raise RuntimeError("cudaErrorNoDevice")

    runtime = types.SimpleNamespace(getDeviceCount=no_card)
    cardless = types.SimpleNamespace(cuda=types.SimpleNamespace(runtime=runtime))
    monkeypatch.setattr(device, "cupy", device.cupy.__wrapped__)
    monkeypatch.setitem(sys.modules, "triton", types.ModuleType("triton"))
    x = np.arange(20.0)[:, None]
    for cupy, message in [
        (None, r"install .*\[cuda\]"),
        (cardless, "finds no GPU"),
    ]:
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        with pytest.raises(od.InputError, match=message):
            od.LeastSquares(device="cuda").fit(x, x[:, 0])
        with pytest.raises(od.InputError, match=message):
            od.fit("default ~ balance", "example:default", device="cuda")
    with pytest.raises(od.InputError, match='"cpu" or "cuda"'):
        od.KNNRegressor(device="gpu").fit(x, x[:, 0])


def test_dask_is_refused():
    x = pytest.importorskip("dask.array").ones((9, 2))
    with pytest.raises(od.InputError, match="no Dask collection"):
        od.LeastSquares(device="cuda").fit(x, x[:, 0])


def test_the_cpu_path_loads_no_gpu_library():
    code = (
        "import sys, numpy as np, oddsmith as od\n"
        "x = np.arange(20.0)[:, None]\n"
        "od.KNNRegressor(device='cpu').fit(x, x[:, 0]).predict(x)\n"
        "print({'cupy', 'triton', 'oddsmith.compute.cuda'} & set(sys.modules))"
    )
    assert python("-c", code) == "set()\n"
