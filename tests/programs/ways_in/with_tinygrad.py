"""with_tinygrad.py HIPCC: multiplies matrices, and prints how many kernels tinygrad says it ran."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tinygrad import Tensor
from tinygrad.helpers import GlobalCounters
from tinygrad.runtime.support import compiler_amd


def compile_hip(source: str, architecture: str, is_assembly: bool) -> bytes:
    """Stands in for tinygrad's use of ROCm's compiler library, which fails on 6.1 and 7.2."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.hip").write_text(source)
        options = ["--genco", "-nogpuinc", "-w", f"--offload-arch={architecture}"]
        command = [sys.argv[1], *options, "kernel.hip", "-o", "kernel.hsaco"]
        subprocess.run(command, cwd=folder, env={"PATH": os.environ["PATH"]}, check=True)
        return Path(folder, "kernel.hsaco").read_bytes()


compiler_amd.compile_hip = compile_hip

matrix = Tensor([[1.0, 2.0], [3.0, 4.0]]).realize()
# It counts a copy as a kernel too.
GlobalCounters.reset()
for _ in range(10):
    matrix = (matrix @ matrix).relu().realize()
total = matrix.sum().realize()
print(GlobalCounters.kernel_count)
total.item()
