"""Launches one Triton function with three block sizes, and prints each kernel's vector registers.

Known answer: all three kernels are named `add`, and the largest block needs far more registers.

Triton normally gets its device, stream and memory from PyTorch, which no registry has for ROCm.
Here they come straight from HIP.
"""

import ctypes

import triton
import triton.language as tl
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils

ELEMENTS = 1 << 20
BLOCK_SIZES = (64, 1024, 32768)
LAUNCHES = 20

HIP = ctypes.CDLL("libamdhip64.so.7")


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"HIP failed with {status}")


class DriverWithoutTorch(HIPDriver):
    """Launches on the default stream of GPU 0."""

    def __init__(self) -> None:
        # The base class's constructor imports PyTorch.
        self.utils = HIPUtils()
        self.launcher_cls = HIPLauncher

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0


class DeviceArray:
    """Floats on the GPU, with the two members by which Triton knows a tensor."""

    dtype = tl.float32

    def __init__(self, elements: int) -> None:
        self.address = ctypes.c_uint64()
        size = ctypes.c_size_t(elements * ctypes.sizeof(ctypes.c_float))
        check(HIP.hipMalloc(ctypes.byref(self.address), size))

    def data_ptr(self) -> int:
        return self.address.value


@triton.jit
def add(values: tl.tensor, count: tl.tensor, block_size: tl.constexpr) -> None:
    """Adds each block's sum to its elements."""
    indices = tl.program_id(0) * block_size + tl.arange(0, block_size)
    block = tl.load(values + indices, mask=indices < count)
    tl.store(values + indices, block + tl.sum(block), mask=indices < count)


def main() -> None:
    triton.runtime.driver.set_active(DriverWithoutTorch())
    values = DeviceArray(ELEMENTS)
    for block_size in BLOCK_SIZES:
        launch = add[(ELEMENTS // block_size,)]
        kernels = [launch(values, ELEMENTS, block_size) for _ in range(LAUNCHES)]
        print(kernels[0].n_regs)
    check(HIP.hipDeviceSynchronize())


if __name__ == "__main__":
    main()
