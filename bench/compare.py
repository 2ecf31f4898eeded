#!/usr/bin/env python3
"""Times ptxgen beside the fastest PyTorch route, in one process, on tables of layers."""

import argparse
import contextlib
import csv
import importlib
import itertools
import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from binding import Library, LibraryError, Plan
from cases import Case, Row, Selection, parse_case, read_table
from results import COLUMNS, Result, print_row, print_summary

HERE = Path(__file__).resolve().parent
SIZES = {
    "specialized": ["specialized"],
    "runtime": ["runtime"],
    "both": ["specialized", "runtime"],
}
MOST_COMPILERS = 12


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "tables",
        nargs="*",
        type=Path,
        default=[HERE / "conv_speed.tsv"],
        metavar="TABLE.tsv",
    )
    add(
        "--select",
        type=Selection,
        action="append",
        default=[],
        metavar="COLUMN=VALUE[,VALUE]",
        help="run only the rows that match; may be repeated",
    )
    add(
        "--group",
        type=Selection,
        action="append",
        default=[],
        metavar="'COLUMN=VALUE ...'",
        help="run the rows that match any group, and give each group's means; may be repeated",
    )
    add(
        "--sizes",
        choices=SIZES,
        default="specialized",
        help="how plans take their sizes",
    )
    add(
        "--tuning",
        type=Path,
        metavar="FILE",
        help="also time the plans that `ptxgen tune` saved there",
    )
    add("--sm", type=int, default=0, help="generate code for this SM version")
    add("--workspace-limit", type=int, metavar="BYTES", help="of our plans")
    add("--runs", type=int, default=1, help="give each route this many times the turns")
    add(
        "--no-peer",
        action="store_true",
        help="check against PyTorch, but do not time it",
    )
    add(
        "--output",
        type=Path,
        default=os.devnull,
        metavar="FILE.tsv",
        help="a table of results",
    )
    add("--library", type=Path, default=HERE.parent / "build/libptxgen.so")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def is_chosen(row: Row, arguments: argparse.Namespace) -> bool:
    in_a_group = not arguments.group or any(group.matches(row) for group in arguments.group)
    return in_a_group and all(selection.matches(row) for selection in arguments.select)


def load_cases(arguments: argparse.Namespace) -> dict[Case, Row]:
    cases = {}
    for where, row in (item for table in arguments.tables for item in read_table(table).items()):
        if not is_chosen(row, arguments):
            continue
        try:
            cases[parse_case(row)] = row
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from None
    if not cases:
        raise ValueError("no row is selected")
    return cases


def open_libraries(arguments: argparse.Namespace) -> dict[str, Library]:
    """One for each way of taking sizes."""
    settings = arguments.library, arguments.sm, arguments.workspace_limit
    libraries = dict.fromkeys(SIZES[arguments.sizes], Library(*settings))
    if arguments.tuning:
        libraries["tuned"] = Library(*settings, str(arguments.tuning.resolve(strict=True)))
    return libraries


def compile_plans(arguments: argparse.Namespace, cases: Sequence[Case]) -> None:
    for (sizes, library), case in itertools.product(open_libraries(arguments).items(), cases):
        with contextlib.suppress(LibraryError):  # The measurement meets it again, and reports it.
            Plan(library, library.describe(case, sizes))


def compile_peer(case: Case) -> None:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    import measure

    measure.rehearse(case)


def compile_while_torch_loads(cases: Sequence[Case], arguments: argparse.Namespace) -> None:
    """Child processes run both sides once, which fills the driver's and Inductor's caches. They
    fork before CUDA is touched, and whatever fails in them comes again when it is timed."""
    count = min(MOST_COMPILERS, len(cases))
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork")) as pool:
        for first in range(count):
            pool.submit(compile_plans, arguments, cases[first::count])
        for case in () if arguments.no_peer else cases:
            pool.submit(compile_peer, case)
        importlib.import_module("torch")


def compare(cases: Sequence[Case], arguments: argparse.Namespace) -> list[Result]:
    """Prints each result as it comes, or why there is none."""
    import measure

    libraries = open_libraries(arguments)
    comparison = measure.Comparison(libraries, arguments.runs, not arguments.no_peer)
    card = measure.card_name()
    results = []
    with arguments.output.open("w", buffering=1, encoding="utf-8", newline="") as file:
        table = csv.writer(file, delimiter="\t", lineterminator="\n")
        table.writerow([*COLUMNS, "card"])
        print(f"{card}; {measure.peer_versions()}")
        print_row(list(COLUMNS))
        for case in cases:
            try:
                found = comparison.measure(case)
            except RuntimeError as error:
                print(f"FAILED {case}: {error}", flush=True)
                continue
            for result in found:
                print_row(result.cells())
                table.writerow([*result.cells(), card])
            results += found
    return results


def main() -> int:
    arguments = parse_arguments()
    try:
        rows = load_cases(arguments)
        compile_while_torch_loads(list(rows), arguments)
        results = compare(list(rows), arguments)
    except (OSError, ValueError, ImportError, LibraryError) as error:
        print(f"compare.py: {error}", file=sys.stderr)
        return 2
    groups = {g.text: {case for case in rows if g.matches(rows[case])} for g in arguments.group}
    print_summary(results, groups)
    failed = len(rows.keys() - {result.case for result in results})
    print(f"\n{len(rows) - failed} cases timed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
