"""A shortcut for `asyncio.wrap_future`, through which `run_in_executor` and `to_thread` go.

Its done-callback wakes the loop through a socket, which takes far longer than a small task. So the
loop's thread spins for a moment. If the task ends meanwhile, that thread schedules the very call
that the callback would have sent it, and the order of the loop's work stays as it was.
"""

from __future__ import annotations

import sys
from types import FunctionType

from ..pool.blocking import spin_for
from ..task.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# These are private to asyncio. Should they change, its callback is treated like any other.
_CALLBACK = "_chain_future.<locals>._call_set_state"
_VARIABLES = ("_set_state", "dest_loop", "destination")


def try_deliver_to_loop(task: Task, callback: Any) -> bool:
    """True if `callback` is asyncio's, and its work has been done for it."""
    if type(callback) is not FunctionType or callback.__qualname__ != _CALLBACK:
        return False
    if callback.__module__ != "asyncio.futures" or callback.__code__.co_freevars[:3] != _VARIABLES:
        return False
    cells: Any = callback.__closure__
    set_state, loop, destination = [cell.cell_contents for cell in cells[:3]]
    if loop is None or loop is not sys.modules["asyncio"]._get_running_loop() or not spin_for(task):
        return False
    loop.call_soon(set_state, destination, task)
    return True
