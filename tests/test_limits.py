"""Input past a stated limit is refused quickly, in little memory."""

import subprocess
import sys
import time
import zipfile

import numpy as np
import pytest

import oddsmith as od


def refusals(folder):
    """Each call, and the words of its refusal. Most would otherwise take gigabytes."""
    rows = np.arange(200_000)
    table = {
        "y": rows % 2,
        "u": rows * 1.0,
        "a": rows % 2999,
        "b": rows % 3001,
        "k": rows % 900,
    }
    table["name"] = np.char.add("id", rows.astype(str))
    wide = {"y": [0, 1], **{f"x{j}": [0, 1] for j in range(300)}}
    with zipfile.ZipFile(
        f"{folder}/bomb", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.writestr("model.json", "{}")
        with archive.open("0.npy", "w") as entry:
            for _ in range(300):
                entry.write(bytes(1 << 20))
    return [
        (lambda: od.fit("y ~ C(a):C(b)", table), "limit is 5,000"),
        (lambda: od.fit("y ~ name", table), "identifier"),
        (lambda: od.fit("C(a) ~ u", table), "2,999 classes"),
        (lambda: od.fit("C(k) ~ C(a)", table), "limit is 10,000"),
        (lambda: od.fit("C(k) ~ C(a)", table, "qda"), "limit of 100,000,000 cells"),
        (lambda: od.fit("y ~ .**5", wide), "5,000 terms"),
        (lambda: od.fit("y ~ poly(u, 1000000)", table), "from 1 to 100"),
        (lambda: od.fit("y ~ " + "(" * 9999 + "u" + ")" * 9999, table), "nested"),
        (lambda: od.fit("y ~ u" + " + u" * 10**6, table), "characters"),
        (lambda: od.LeastSquares().fit(np.eye(4, 100_000), np.arange(4)), "limit"),
        (lambda: od.confusion(rows, rows), "limit is 2,000"),
        (lambda: od.load(f"{folder}/bomb"), "unpacks to"),
    ]


def check_under_a_cap(folder):
    import resource

    od.fit("y ~ u", {"y": [0, 1, 0, 1], "u": [0, 1, 2, 1]})  # loads the libraries
    calls = refusals(folder)
    with open("/proc/self/statm") as status:  # noqa: PTH123
        data = int(status.read().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (data + (1 << 30),) * 2)
    for call, words in calls:
        start = time.process_time()
        with pytest.raises(od.InputError, match=words):
            call()
        assert time.process_time() - start < 5, words


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory in Linux's way")
def test_each_limit_refuses_within_a_gigabyte_and_five_seconds(tmp_path):
    done = subprocess.run(
        [sys.executable, __file__, tmp_path],
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    check_under_a_cap(sys.argv[1])
