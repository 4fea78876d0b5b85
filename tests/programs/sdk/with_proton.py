"""with_proton.py MODULE ROCTX [late]: has Triton's Proton profile launches that ctypes makes.

With `late`, Proton is imported after a kernel has run. The profile is left in `profile.hatchet`.
"""

import ctypes
import os
import sys

hip = ctypes.CDLL(os.environ["TRITON_LIBHIP_PATH"])
roctx = ctypes.CDLL(sys.argv[2])
module, stream = ctypes.c_void_p(), ctypes.c_void_p()


def check(status):
    assert status == 0, status


def load():
    check(hip.hipModuleLoad(ctypes.byref(module), sys.argv[1].encode()))
    check(hip.hipStreamCreate(ctypes.byref(stream)))


def launch(name, blocks):
    function = ctypes.c_void_p()
    check(hip.hipModuleGetFunction(ctypes.byref(function), module, name))
    check(hip.hipModuleLaunchKernel(function, blocks, 1, 1, 1, 1, 1, 0, stream, None, None))


def capture_graph():
    graph, executable = ctypes.c_void_p(), ctypes.c_void_p()
    check(hip.hipStreamBeginCapture(stream, 0))
    launch(b"alpha", 9)
    launch(b"beta", 9)
    check(hip.hipStreamEndCapture(stream, ctypes.byref(graph)))
    check(hip.hipGraphInstantiate(ctypes.byref(executable), graph, None, None, 0))
    return executable


def main(is_late):
    if is_late:
        load()
        launch(b"alpha", 1)
        check(hip.hipDeviceSynchronize())
    import triton.profiler as proton

    if not is_late:
        load()
    graph = capture_graph()
    proton.start("profile", backend="rocprofiler")
    with proton.scope("step"):
        for _ in range(5):
            launch(b"alpha", 2)
    roctx.roctxRangePushA(b"range")
    for _ in range(3):
        launch(b"beta", 3)
    roctx.roctxRangePop()
    with proton.scope("replay"):
        for _ in range(2):
            check(hip.hipGraphLaunch(graph, stream))
    proton.finalize()
    # Proton has now taken its callback away from the library.
    roctx.roctxMarkA(b"afterwards")


main(is_late=sys.argv[3:] == ["late"])
