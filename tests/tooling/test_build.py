"""The fallback is silent, so check that the suite tests the build that it is meant to."""

import os
import shutil
import sys
import sysconfig
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest
from support import ROOT, run_program

import taskmill

PACKAGE = Path(taskmill.__file__).resolve().parent
SOURCES = ROOT / "src" / "taskmill" / "_core"
DECLARATIONS = sorted(SOURCES.rglob("*.pxd"))
COMPILABLE = [".".join(path.relative_to(SOURCES).with_suffix("").parts) for path in DECLARATIONS]


def test_the_requested_build_is_loaded(pytestconfig):
    assert taskmill.COMPILED is (pytestconfig.getoption("build") == "compiled")


def test_all_core_modules_are_compiled_or_none():
    files = [import_module(f"taskmill._core.{name}").__file__ for name in COMPILABLE]
    assert {file.endswith(tuple(EXTENSION_SUFFIXES)) for file in files} == {taskmill.COMPILED}


@pytest.mark.skipif(not taskmill.COMPILED, reason="the pure build runs its sources")
@pytest.mark.skipif(ROOT / "src" not in PACKAGE.parents, reason="not running from the checkout")
def test_the_library_is_no_older_than_its_sources():
    built_at = (SOURCES / f"_compiled{EXTENSION_SUFFIXES[0]}").stat().st_mtime
    modules = [file for path in DECLARATIONS for file in path.parent.glob(f"{path.stem}.p*")]
    # An in-place build copies its output with the time cut to whole seconds.
    sources = [*modules, *(ROOT / "csrc").glob("*.[ch]")]
    newer = {source.name for source in sources if int(source.stat().st_mtime) > built_at}
    assert not newer, f"build again: {sorted(newer)} changed since the last build"


@pytest.mark.skipif(not taskmill.COMPILED, reason="only compiled modules can crash")
@pytest.mark.parametrize("module", COMPILABLE)
def test_any_compiled_module_may_be_imported_first(module):
    child = run_program(f"""
        import sys, types
        package = sys.modules["taskmill"] = types.ModuleType("taskmill")  # Its __init__ is not run.
        package.__path__ = [{str(PACKAGE)!r}]
        import taskmill._core.{module} as module
        print(module.__file__.endswith({EXTENSION_SUFFIXES[0]!r}))
    """)
    assert (child.returncode, child.stdout) == (0, "True\n"), child.stderr


def test_a_bundle_with_no_data_files_loads_the_same_build(tmp_path):
    data_files = shutil.ignore_patterns("*.pxd", "*.pyx", "py.typed", "__pycache__")
    shutil.copytree(PACKAGE, tmp_path / "taskmill", ignore=data_files, copy_function=shutil.copy)
    child = run_program("import taskmill as t; print(t.COMPILED, t.__file__)", cwd=tmp_path)
    assert child.stdout == f"{taskmill.COMPILED} {tmp_path / 'taskmill' / '__init__.py'}\n"


def test_no_header_has_the_name_of_one_of_cpython_s():
    theirs = {path.name for path in Path(sysconfig.get_path("include")).rglob("*.h")}
    ours = {path.name for path in (ROOT / "csrc").glob("*.h")}
    assert ours and not ours & theirs
    assert all(name.startswith("tm_") for name in ours)


def test_child_interpreters_load_the_same_build():
    child = run_program("import taskmill; print(taskmill.COMPILED, taskmill.__file__)")
    assert child.stdout.strip() == f"{taskmill.COMPILED} {taskmill.__file__}", child.stderr


def test_the_pure_build_loads_on_request_with_the_standard_library_alone():
    child = run_program(
        """
        import sys
        before = set(sys.modules)
        import taskmill
        with taskmill.ThreadPoolExecutor(1) as pool:
            print(taskmill.COMPILED, pool.submit(abs, -7).result())
        print(*{name.partition(".")[0] for name in set(sys.modules) - before})
        """,
        env={**os.environ, "TASKMILL_PURE": "1"},
    )
    assert child.returncode == 0, child.stderr
    outcome, imported = child.stdout.splitlines()
    assert outcome == "False 7"
    standard = {*sys.stdlib_module_names, "_missing_stdlib_info"}  # Python 3.15 does not list it.
    assert set(imported.split()) - standard == {"taskmill"}


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs concurrent.interpreters")
def test_a_subinterpreter_gets_the_pure_build():
    child = run_program("""
        from concurrent import interpreters
        import taskmill
        other = interpreters.create()
        other.exec('''if True:
            import taskmill
            with taskmill.ThreadPoolExecutor(1) as pool:
                print(taskmill.COMPILED, pool.submit(abs, -7).result(), flush=True)
        ''')
        other.close()
    """)
    assert (child.stdout, child.stderr) == ("False 7\n", "")


def test_every_public_name_can_be_imported():
    assert [name for name in taskmill.__all__ if not hasattr(taskmill, name)] == []
