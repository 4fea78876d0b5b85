"""Multiplies matrices with tinygrad, and prints how many kernels that says it ran."""

from tinygrad import Tensor
from tinygrad.helpers import GlobalCounters

matrix = Tensor([[1.0, 2.0], [3.0, 4.0]]).realize()
# It counts a copy as a kernel too.
GlobalCounters.reset()
for _ in range(10):
    matrix = (matrix @ matrix).relu().realize()
total = matrix.sum().realize()
print(GlobalCounters.kernel_count)
total.item()
