"""Steps of training a small network with a convolution, attention, a scan and dropout."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

SHAPES = {"conv": (3, 3, 3, 16), "qkv": (2, 16, 48), "out": (16, 10), "table": (10, 16)}
keys = iter(jax.random.split(jax.random.key(0), 8))
weights = {name: jax.random.normal(next(keys), shape) / 4 for name, shape in SHAPES.items()}


def block(x, qkv):
    with jax.named_scope("block"):
        q, k, v = jnp.split(jax.nn.standardize(x) @ qkv, 3, -1)
        return x + jax.nn.gelu(jax.nn.softmax(q @ k.mT / 4) @ v), x.mean()


def loss_of(weights, images, labels, key):
    layout = ("NHWC", "HWIO", "NHWC")
    x = lax.conv_general_dilated(images, weights["conv"], (2, 2), "SAME", None, None, layout)
    x = lax.reduce_window(jax.nn.relu(x), 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    x = x.reshape(len(x), -1, 16) + weights["table"][labels][:, None]
    x, means = lax.scan(block, x * jax.random.bernoulli(key, 0.9, x.shape), weights["qkv"])
    scores = jax.nn.log_softmax(x.mean(1) @ weights["out"])
    return means.sum() / 8 - jnp.take_along_axis(scores, labels[:, None], 1).mean()


@functools.partial(jax.jit, static_argnames="rate", donate_argnums=0)
def step(weights, images, labels, key, rate):
    print("tracing")
    loss, gradients = jax.value_and_grad(loss_of)(weights, images, labels, key)
    return jax.tree.map(lambda w, g: w - rate * g, weights, gradients), loss


images = jax.random.normal(next(keys), (4, 16, 16, 3))
for _ in range(2):
    weights, loss = step(weights, images, jnp.arange(4), next(keys), 0.01)
    print("loss", loss)
