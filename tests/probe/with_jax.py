"""A JAX loop whose steps take far longer than their calls."""

import functools
import inspect
import sys

import jax
import jax.numpy as jnp
import numpy as np


def loss(weights, x):
    return jnp.square(x @ weights["first"] @ weights["second"] @ weights["second"]).mean()


@functools.partial(jax.jit, donate_argnums=0)
def step(weights, key, batch):
    value, gradients = jax.value_and_grad(loss)(weights, batch + jax.random.normal(key, batch.shape))
    return jax.tree.map(lambda weight, gradient: weight - 1e-9 * gradient, weights, gradients), value


class Holder:
    @functools.partial(jax.jit, static_argnums=0)
    def double(self, x):
        return 2 * x


weights = {"first": jnp.ones((8, 512)), "second": jnp.eye(512)}
batch, key, evaluate = np.ones((1024, 8), np.float32), jax.random.PRNGKey(0), jax.jit(loss)
assert Holder().double(2) == 4 and list(inspect.signature(step).parameters) == ["weights", "key", "batch"]
assert isinstance(step, jax.stages.Wrapped) and step.lower(weights, key, batch).as_text()
jax.eval_shape(step, weights, key, batch)
evaluate(weights, batch[:3])
values = []

from zentune_probe import channel  # noqa: E402

send = channel.send_total


def send_if_done(kind, *args, **fields):
    if kind == "progress" and not all(each.is_ready() for each in values[: fields["steps"]]):
        print("told of a step that was not done", file=sys.stderr)
    return send(kind, *args, **fields)


channel.send_total = send_if_done
for number in range(24):
    weights, value = step(weights, key, batch)
    values.append(value)
    if number == 10:
        evaluate(weights, batch[:3])
