from ..pool.blocking cimport spin_for
from ..task.task cimport Task

cdef object FunctionType
cdef str _CALLBACK
cdef tuple _VARIABLES


cpdef bint try_deliver_to_loop(Task task, callback) except -1
