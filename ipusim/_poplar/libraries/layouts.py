"""Converts between PopLibs' layouts, with channels second, and ours, with channels last."""

from __future__ import annotations

from ipusim.graph import Tensor


def channels_last(x: Tensor) -> Tensor:
    return x.transpose(0, *range(2, x.ndim), 1)


def channels_second(x: Tensor) -> Tensor:
    return x.transpose(0, -1, *range(1, x.ndim - 1))


def placeholder(like: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Returns a view for an operation that needs only a tensor's type and shape."""
    return like[(0,) * like.ndim].broadcast_to(shape)
