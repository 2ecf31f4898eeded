"""bench/tables.py, which turns the benchmark's results into the manual's figures."""

import csv
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).parents[2] / "bench"
HEADER = "family name dtype layout sizes time_us peer_us speedup time/floor engine"


def made_up_results():
    """Every plan is twice as fast as the peer, but for the last layer's default one."""
    with (BENCH / "conv_speed.tsv").open(newline="") as file:
        cases = list(csv.DictReader(file, delimiter="\t"))
    rows = [
        [case["family"], case["name"], case["dtype"], case["layout"], sizes, 5, 10, 2, 1.5, "e"]
        for case in cases
        for sizes in ("specialized", "tuned", "runtime")
    ]
    rows[-1][5:8] = 20, 10, 0.5
    return rows


def run(rows, folder):
    with (folder / "results.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([HEADER.split(), *rows])
    command = [sys.executable, BENCH / "tables.py", folder / "results.tsv"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_loss_is_listed_and_counts_in_the_mean(tmp_path):
    rows = made_up_results()
    layers = len(rows) // 3
    lines = run(rows, tmp_path).stdout.splitlines()
    mean = 2 / 4 ** (1 / layers)
    assert f"| **All convolutions** | {layers} | {mean:.2f} | 2.00 | 2.00 | 2.00 | 1.50 |" in lines
    (loss,) = (line for line in lines if "`" in line)
    assert f"`{rows[-1][1]}`" in loss
    assert loss.endswith("| 0.5 | 2 | 2 |")
    assert sum("| e |" in line for line in lines) == layers


def test_a_loss_that_rounds_to_a_tie_is_listed(tmp_path):
    rows = made_up_results()
    rows[-1][5:8] = "252.2", "251.5", "1.00"
    assert f"`{rows[-1][1]}`" in run(rows, tmp_path).stdout


def test_a_missing_layer_is_refused_by_name(tmp_path):
    *rows, missing = made_up_results()
    result = run(rows, tmp_path)
    assert result.returncode != 0
    assert not result.stdout
    assert " ".join(missing[:4]) in result.stderr
