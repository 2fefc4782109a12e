"""Losses. Saved graphs keep theirs, so they decide which inputs are labels."""

from flatgraph.formats.samediff.rules.formulas import square
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor


def _weighted(a: Arguments, losses: Tensor, weights: Tensor) -> Tensor:
    mode = a.choice(0, ("none", "sum", "by weight", "by count"), "loss reduction")
    weights = fn.broadcast_to(weights.astype(losses.dtype), losses.shape)
    if mode == "none":
        return losses * weights
    total = fn.reduce("sum", losses * weights)
    if mode == "sum":
        return total
    counted = weights if mode == "by weight" else fn.not_equal(weights, 0).astype(losses.dtype)
    divisor = fn.reduce("sum", counted)
    return fn.where(fn.equal(divisor, 0), 0, total / divisor)


def _like(labels: Tensor, predictions: Tensor) -> Tensor:
    require(
        labels.shape == predictions.shape,
        f"the labels are {list(labels.shape)}, but the predictions {list(predictions.shape)}",
    )
    return labels.astype(predictions.dtype)


@custom("log_loss", label_operand=2)
def log_loss(a: Arguments, predictions: Tensor, weights: Tensor, labels: Tensor) -> Tensor:
    labels, epsilon = _like(labels, predictions), a.float(0)
    hit, miss = fn.log(predictions + epsilon), fn.log(1 - predictions + epsilon)
    return _weighted(a, -labels * hit - (1 - labels) * miss, weights)


@custom("mean_sqerr_loss", label_operand=2)
def mean_squared_error(
    a: Arguments, predictions: Tensor, weights: Tensor, labels: Tensor
) -> Tensor:
    return _weighted(a, square(predictions - _like(labels, predictions)), weights)


@custom("softmax_cross_entropy_loss", label_operand=2)
def softmax_cross_entropy(a: Arguments, logits: Tensor, weights: Tensor, labels: Tensor) -> Tensor:
    labels, smoothing = _like(labels, logits), a.float(0, 0)
    if smoothing:
        labels = labels * (1 - smoothing) + smoothing / labels.shape[-1]
    return _weighted(a, -fn.reduce("sum", labels * fn.log_softmax(logits), [-1]), weights)
