"""frames.py LIBRARY [hang]: allocates through ctypes, which releases the GIL around each call.

Before each allocation it prints the frames that Python itself sees, innermost first.
"""

import asyncio
import ctypes
import sys
import threading
import traceback

library = ctypes.CDLL(sys.argv[1])


def seen():
    frames = reversed(traceback.extract_stack()[:-1])
    return "|".join(f"{frame.name} {frame.filename}:{frame.lineno}" for frame in frames)


def allocate(pages):
    return print(f"{pages}: {seen()}"), library.allocate(pages)


class Model:
    def __init__(self, pages):
        allocate(pages)

    @property
    def größe(self):
        return allocate(102)


def batches():
    yield 1
    yield allocate(103)


async def serve():
    await asyncio.sleep(0)
    allocate(104)


@ctypes.CFUNCTYPE(None)
def called_back():
    allocate(105)


def calls_native():
    library.call_back(called_back)


def 模型():  # noqa: N802
    return [
        allocate(pages)
        for pages in [106]
    ]  # fmt: skip


def main():
    # The interpreter specializes code that runs often, and then has frames of its own making.
    for _ in range(100):
        model = Model(101)
    _ = model.größe
    list(batches())
    asyncio.run(serve())
    calls_native()
    模型()
    thread = threading.Thread(target=allocate, args=[107])
    thread.start()
    thread.join()
    # Each of these code objects is freed before the next is made, and gives it its address.
    for pages in range(110, 120):
        exec(compile(f"allocate({pages})", f"generated_{pages}.py", "exec"))
    if sys.argv[2:]:
        print("waiting", flush=True)
        library.wait_for_ever()  # site: stuck


main()
