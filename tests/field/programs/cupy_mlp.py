"""Trains a two-layer network with CuPy, in a range for each step.

Planted faults: step 0 compiles the kernels, the host stalls for 50 ms in the middle of step 13,
and reading the loss waits for the GPU in every step.
"""

import time

import cupy as cp

STEPS = 50
STALLED_STEP = 13
STALL_SECONDS = 0.05
LEARNING_RATE = 0.01


class Network:
    def __init__(self) -> None:
        self.hidden_weights = cp.ones((1024, 4096), cp.float32)
        self.output_weights = cp.ones((4096, 16), cp.float32)

    def forward(self, batch: cp.ndarray) -> tuple[cp.ndarray, cp.ndarray]:
        hidden = cp.maximum(batch @ self.hidden_weights, 0)
        return hidden, hidden @ self.output_weights

    def backward(self, batch: cp.ndarray, hidden: cp.ndarray, output: cp.ndarray) -> None:
        hidden_gradient = (output @ self.output_weights.T) * (hidden > 0)
        self.output_weights -= LEARNING_RATE * (hidden.T @ output)
        self.hidden_weights -= LEARNING_RATE * (batch.T @ hidden_gradient)


def main() -> None:
    batch = cp.ones((256, 1024), cp.float32)
    network = Network()
    losses: list[float] = []
    for step in range(STEPS):
        cp.cuda.nvtx.RangePush(f"step {step}")
        hidden, output = network.forward(batch)
        if step == STALLED_STEP:
            time.sleep(STALL_SECONDS)
        network.backward(batch, hidden, output)
        losses.append(float((output * output).sum()))
        cp.cuda.nvtx.RangePop()
    print(f"trained for {len(losses)} steps")


if __name__ == "__main__":
    main()
