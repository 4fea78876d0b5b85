"""Trains and evaluates a two-layer network with JAX.

Known answer: `train` and `evaluate` are compiled apart, and each gets a fusion of the same name.
"""

import jax
import jax.numpy as jnp
import numpy as np

STEPS = 50
LEARNING_RATE = 0.01
LAYER_SHAPES = ((512, 1024), (1024, 64))


def loss_of(weights: list[jax.Array], batch: jax.Array) -> jax.Array:
    with jax.named_scope("hidden"):
        hidden = jax.nn.gelu(batch @ weights[0])
    with jax.named_scope("head"):
        return jax.nn.log_softmax(hidden @ weights[1]).mean()


@jax.jit
def train(weights: list[jax.Array], batch: jax.Array) -> tuple[list[jax.Array], jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
    layers = zip(weights, gradients, strict=True)
    return [layer - LEARNING_RATE * gradient for layer, gradient in layers], loss


@jax.jit
def evaluate(batch: jax.Array) -> jax.Array:
    return (batch * batch).sum(0)


def main() -> None:
    weights = [jnp.asarray(np.ones(shape, np.float32)) for shape in LAYER_SHAPES]
    # The batch stays on the host, so each call copies it.
    batch = np.ones((256, 512), np.float32)
    losses: list[float] = []
    for step in range(STEPS):
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            weights, loss = train(weights, batch)
            losses.append(float(loss))
            evaluate(batch).block_until_ready()
    print(f"trained for {len(losses)} steps on {jax.devices()}")


if __name__ == "__main__":
    main()
