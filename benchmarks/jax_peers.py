"""FedAvg in hand-written JAX: jit, scan, blocks of trials, float64 iterates and float32 noise.

Each function returns several ways to write the job. The benchmark times all and keeps the fastest.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)

Variants = dict[str, Callable[[], Any]]


def _in_blocks(run_block: Any, trials: int, block: int, generator: str) -> Any:
    keys = jax.random.split(jax.random.key(0, impl=generator), trials // block)
    return np.concatenate([run_block(key, block) for key in keys])


def quadratic(
    A: Any, b: Any, x0: Any, scale: float, step: float, H: int, K: int, trials: int
) -> Variants:
    M, dim = b.shape
    contraction, push = jnp.eye(dim) - step * A, step * b[:, None]

    @partial(jax.jit, static_argnums=1)
    def run_block(key: Any, block: int) -> Any:
        def local_step(y: Any, noise: Any) -> tuple[Any, None]:
            return y @ contraction + push - step * scale * noise, None

        def one_round(x: Any, key: Any) -> tuple[Any, None]:
            noise = jax.random.normal(key, (H, M, block, dim), jnp.float32)
            return jax.lax.scan(local_step, jnp.broadcast_to(x, (M, block, dim)), noise)[0].mean(
                0
            ), None

        x = jax.lax.scan(one_round, jnp.tile(x0, (block, 1)), jax.random.split(key, K))[0]
        return jnp.sum(x @ A.mean(0) * x, axis=1) / 2

    return {
        f"{generator}, blocks of {block}": partial(_in_blocks, run_block, trials, block, generator)
        for generator in ("threefry2x32", "rbg")
        for block in (16, 64)
    }


def logistic(
    X: Any, y: Any, l2: float, step: float, M: int, H: int, K: int, trials: int
) -> Variants:
    signed = X.multiply(y[:, None]).tocsr()
    rows, dim = signed.shape
    dense = jnp.asarray(signed.toarray(), jnp.float32)
    filled = np.arange(np.diff(signed.indptr).max()) < np.diff(signed.indptr)[:, None]
    columns, values = np.zeros(filled.shape, np.int32), np.zeros(filled.shape, np.float32)
    columns[filled], values[filled] = signed.indices, signed.data
    padded_columns, padded_values = jnp.asarray(columns), jnp.asarray(values)

    def dense_step(w: Any, drawn: Any) -> tuple[Any, None]:
        row = dense[drawn]
        pull = step * jax.nn.sigmoid(-jnp.sum(row * w, axis=1, keepdims=True))
        return (1 - step * l2) * w + pull * row, None

    def sparse_step(state: Any, drawn: Any) -> tuple[Any, None]:
        u, scale = state  # the ridge is applied lazily, as in our kernel
        at, row = (
            padded_columns[drawn] + dim * jnp.arange(len(drawn))[:, None],
            padded_values[drawn],
        )
        pull = step * jax.nn.sigmoid(-scale * jnp.sum(row * u[at], axis=1, keepdims=True))
        scale = scale * (1 - step * l2)
        return (u.at[at].add(pull / scale * row, mode="promise_in_bounds"), scale), None

    @partial(jax.jit, static_argnums=(0, 2))
    def run_block(layout: str, key: Any, block: int) -> Any:
        def one_round(x: Any, key: Any) -> tuple[Any, None]:
            drawn, w = jax.random.randint(key, (H, block * M), 0, rows, jnp.int32), x.repeat(M, 0)
            if layout == "dense":
                w = jax.lax.scan(dense_step, w, drawn)[0]
            else:
                w = jnp.multiply(*jax.lax.scan(sparse_step, (w.ravel(), 1.0), drawn)[0])
            return w.reshape(block, M, dim).mean(1), None

        return jax.lax.scan(one_round, jnp.zeros((block, dim)), jax.random.split(key, K))[0]

    def losses(layout: str, block: int) -> Any:
        w = _in_blocks(partial(run_block, layout), trials, block, "threefry2x32")
        return np.logaddexp(0, -(signed @ w.T)).mean(axis=0) + l2 / 2 * np.sum(w * w, axis=1)

    return {
        f"{layout} rows, blocks of {block}": partial(losses, layout, block)
        for layout, block in (("dense", 4), ("sparse", 4), ("sparse", 16), ("sparse", 64))
    }


def mlp_round(images: Any, labels: Any, step: float) -> Callable[[Any, Any, Any], Any]:
    """A round of FedAvg on a two-layer network, given its weights, [M, H, batch] rows and M shares."""
    images, labels = jnp.asarray(images), jnp.asarray(labels)

    def loss(weights: Any, rows: Any) -> Any:
        first, bias, second, offset = weights
        logits = jax.nn.relu(images[rows] @ first + bias) @ second + offset
        return -jax.nn.log_softmax(logits)[jnp.arange(len(rows)), labels[rows]].mean()

    def local_step(weights: Any, rows: Any) -> tuple[Any, None]:
        return jax.tree.map(lambda w, g: w - step * g, weights, jax.grad(loss)(weights, rows)), None

    @jax.jit
    def one_round(weights: Any, rows: Any, shares: Any) -> Any:
        def client(total: Any, own: Any) -> tuple[Any, None]:
            endpoint = jax.lax.scan(local_step, weights, own[0])[0]
            return jax.tree.map(lambda t, w: t + own[1] * w, total, endpoint), None

        return jax.lax.scan(client, jax.tree.map(jnp.zeros_like, weights), (rows, shares))[0]

    return lambda *arguments: jax.block_until_ready(one_round(*arguments))
