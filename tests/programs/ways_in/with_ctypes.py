"""with_ctypes.py HIP ROCTX: opens both libraries privately, so no call goes by the tracer's exports."""

import ctypes
import sys

hip, roctx = (ctypes.CDLL(path) for path in sys.argv[1:])
roctx.roctxRangeStartA.restype = ctypes.c_uint64
memory, size = ctypes.c_void_p(), ctypes.c_size_t(4096)

started = roctx.roctxRangeStartA(b"started")
assert roctx.roctxRangePushA(b"pushed") == 0
assert hip.hipMalloc(ctypes.byref(memory), size) == 0
assert hip.hipMemset(memory, 1, size) == 0
assert hip.hipDeviceSynchronize() == 0
roctx.roctxMarkA(b"mark")
assert roctx.roctxRangePop() == 0
assert roctx.roctxRangePop() < 0
roctx.roctxRangeStop(ctypes.c_uint64(started))
