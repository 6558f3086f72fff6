"""The manual's ```python blocks run as programs, its links lead somewhere, its API is whole."""

import inspect
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import HANG_TIMEOUT, ROOT

import taskmill

PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
MISSING_LIBRARY = re.compile(r"\nModuleNotFoundError: No module named '(?!taskmill)(\w+)'.*\n\Z")


def find_blocks(page):
    text = page.read_text(encoding="utf-8")
    for match in BLOCK.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        source = re.sub(f"(?m)^{match[1]}", "", match[2])
        yield pytest.param(source, id=f"{page.name}:{line}")


def run_block(source):
    # A relative PYTHONPATH would mean nothing in the temporary folder.
    paths = [os.path.abspath(p) for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "example.py").write_text(source, encoding="utf-8")
        return subprocess.run(
            [sys.executable, "example.py"],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=2 * HANG_TIMEOUT,
        )


@pytest.mark.parametrize("source", [block for page in PAGES for block in find_blocks(page)])
def test_block_runs(source):
    finished = run_block(source)
    if missing := MISSING_LIBRARY.search(finished.stderr):
        pytest.skip(f"{missing[1]} is not installed")
    assert finished.returncode == 0, f"{source}\n{finished.stdout}\n{finished.stderr}"


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project_lead_somewhere(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors_of(target))

    assert list(filter(is_broken, re.findall(r"\]\(([^):\s]+)\)", prose_of(page)))) == []


def test_the_api_reference_has_every_public_name_method_and_option():
    names = {*taskmill.__all__, *taskmill.sizing.__all__}
    for kind in ("ScheduledThreadPoolExecutor", "ForkJoinPool", "ScheduledFuture", "Task"):
        names.update(name for name in dir(getattr(taskmill, kind)) if not name.startswith("_"))
    names.update(inspect.signature(taskmill.ThreadPoolExecutor).parameters)
    names -= {"BROKEN", "prepare_context"}  # Internals of the standard class, from 3.14.
    code = " ".join(re.findall(r"`([^`]+)`", prose_of(ROOT / "docs" / "api.md")))
    assert names - set(re.findall(r"\w+", code)) == set()
