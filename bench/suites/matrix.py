"""Every way to run every kind of task, in search of one where the standard pool wins.

A cell is named "way, task, style of call, submitting threads to workers". One round of
them all takes ten minutes; --quick takes a seeded sample, and --only picks any.
"""

import itertools
import json
import os
import random
import subprocess
import sys
from functools import partial

from ..cells import TASKS, WAYS, WITHOUT_FAILURES, Cell, measure_cell
from ..measure import check, timed
from ..model import CPU, STANDARD, TASKMILL, Case, Target
from ..work import burst, busy_machine, standard_pool, taskmill_pool

SAMPLE = 60
NO_WORSE = [Target(TASKMILL, 1 / 1.05, [STANDARD]), Target(TASKMILL, 1 / 1.1, [STANDARD], CPU)]

IMPORT = """
import concurrent.futures.thread, sys, time
before, start = set(sys.modules), time.perf_counter()
import taskmill
elapsed = time.perf_counter() - start
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
import json
print(json.dumps([elapsed, sorted(loaded - sys.stdlib_module_names)]))
"""


def cold_pool(make_pool):
    def work():
        with make_pool() as pool:
            return burst(pool, 10)

    work()
    return timed(work, 1, list(range(10)))


def import_time():
    elapsed, packages = json.loads(subprocess.check_output([sys.executable, "-c", IMPORT]))
    check([name for name in packages if "cython" not in name], ["taskmill"])
    return {"ms": elapsed * 1e3}


def on_busy_machine(cell, ours):
    with busy_machine():
        return measure_cell(cell, ours)


def cell_case(cell, prefix="", measure=measure_cell, **options):
    contenders = {STANDARD: partial(measure, cell, False), TASKMILL: partial(measure, cell, True)}
    return Case(f"{prefix}{cell}", contenders, NO_WORSE, **options)


def every_cell():
    for way, task, workers, submitters in itertools.product(WAYS, TASKS, (1, 2, 8, 64), (1, 4)):
        if not (task == "failing" and way in WITHOUT_FAILURES):
            yield from (Cell(way, task, style, workers, submitters) for style in WAYS[way])


def cases(quick):
    yield Case(
        "cold pool: create, run ten tasks, shut down",
        {STANDARD: partial(cold_pool, standard_pool), TASKMILL: partial(cold_pool, taskmill_pool)},
        NO_WORSE,
    )
    yield Case("import, after concurrent.futures", {TASKMILL: import_time}, [Target(TASKMILL, 10)])
    yield cell_case(Cell("spaced_out"), "arrivals 1 ms apart: ")
    for cell in (Cell("burst"), Cell("round_trip"), Cell("round_trip", "hashlib")):
        yield cell_case(cell, "busy machine: ", on_busy_machine)
        if hasattr(os, "sched_setaffinity"):
            yield cell_case(cell, "one CPU: ", one_cpu=True)

    cells = list(every_cell())
    if quick:
        cells = sorted(random.Random(0).sample(cells, SAMPLE), key=cells.index)
    yield from map(cell_case, cells)
