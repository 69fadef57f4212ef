import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from tokenembed.data.blocks import Damping
from tokenembed.errors import InputError
from tokenembed.models import word2vec
from tokenembed.models.blocks import Block
from tokenembed.models.embedding import Embedding
from tokenembed.models.losses import cbow_loss, negative_sampling_loss
from tokenembed.training.optimizers import make_optimizer

WINDOW, NEGATIVES = 3, 4


def test_the_loss_of_one_pair():
    center, context, noise = (
        jnp.array([1.0, 0]),
        jnp.array([2.0, 5]),
        jnp.array([[0.0, 1], [-1, 3]]),
    )
    expected = np.log1p(np.exp(-2)) + np.log(2) + np.log1p(np.exp(-1))
    assert negative_sampling_loss(center, context, noise) == pytest.approx(expected)


def test_the_layer_is_trained_and_checks_its_ids():
    layer = Embedding(8, 4, rngs=nnx.Rngs(0))
    gradient = nnx.grad(lambda layer: layer(jnp.array([[5, 5, 1]])).sum())(layer)
    assert gradient.table[...][:, 0].tolist() == [0, 1, 0, 0, 0, 2, 0, 0]
    for wrong in (-1, 8):
        with pytest.raises(InputError, match="out of range"):
            layer(jnp.array([[wrong]]))
        assert jnp.isnan(jax.jit(layer.__call__)(jnp.array([wrong]))).all()


def plain_loss(model, tables, block):
    """The mean, over the noise tokens, of the plain losses with that token as every negative."""
    tokens, lines = np.asarray(block.tokens), np.asarray(block.lines)
    centers = np.arange(WINDOW, WINDOW + 16)

    def covers(center, context, reach):
        return 0 < abs(center - context) <= reach and lines[center] == lines[context] >= 0

    def with_noise(noise_token):
        noise = jnp.tile(tables["output"][noise_token], (NEGATIVES, 1))
        if model == "skipgram":
            reaches = range(1, WINDOW + 1)
            i, j = np.array(
                [
                    (i, j)
                    for r in reaches
                    for i in centers
                    for j in range(len(tokens))
                    if covers(i, j, r)
                ]
            ).T
            pair_loss = jax.vmap(negative_sampling_loss, (0, 0, None))
            return (
                pair_loss(tables["input"][tokens[i]], tables["output"][tokens[j]], noise).sum()
                / WINDOW
            )
        near = np.array(
            [
                [covers(i, j, r) for j in range(len(tokens))]
                for i, r in zip(centers, block.reaches, strict=True)
            ]
        )
        kept = near.any(1)
        losses = jax.vmap(cbow_loss, (None, 0, 0, None))
        return losses(
            tables["input"][tokens],
            near[kept] * 1.0,
            tables["output"][tokens[centers[kept]]],
            noise,
        ).sum()

    return jax.vmap(with_noise)(block.noise).mean()


@pytest.mark.parametrize("model", ["skipgram", "cbow"])
@pytest.mark.parametrize("seed", range(2))
def test_the_block_form_has_the_plain_value_and_gradients(model, seed):
    generator = np.random.default_rng(seed)
    tables = {name: jnp.float32(generator.normal(size=(12, 5))) for name in ("input", "output")}
    lines = np.append((generator.random(17) < 0.3).cumsum(), [-1] * 5)
    block = Block(
        generator.integers(12, size=22),
        lines,
        generator.integers(12, size=8),
        generator.integers(1, 4, 16),
    )
    objective = getattr(word2vec, model)(NEGATIVES)

    def block_loss(tables):
        return objective.loss(
            {name: tables[name][ids] for name, ids in objective.ids(block).items()}, block
        )[0]

    fast = jax.jit(jax.value_and_grad(block_loss))(tables)
    plain = jax.jit(jax.value_and_grad(lambda tables: plain_loss(model, tables, block)))(tables)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4), fast, plain)


@pytest.mark.parametrize("name", ["sgd", "adagrad", "adam"])
def test_a_row_update_equals_a_dense_optax_step(name):
    generator, schedule = np.random.default_rng(0), optax.linear_schedule(0.1, 0.01, 4)
    sparse, dense = make_optimizer(name, schedule), getattr(optax, name)(schedule)
    table = expected = jnp.float32(generator.normal(size=(6, 3)))
    state, dense_state = sparse.init(table), dense.init(table)
    ids, undamped = jnp.array([4, 1, 4, 0, 4]), Damping(jnp.ones(6), jnp.zeros(6))
    for gradients in jnp.float32(generator.normal(size=(3, 5, 3))):
        table, state = sparse.update(table, state, ids, gradients, undamped)
        updates, dense_state = dense.update(jnp.zeros((6, 3)).at[ids].add(gradients), dense_state)
        expected = optax.apply_updates(expected, updates)
    np.testing.assert_allclose(table, expected, atol=1e-6)
