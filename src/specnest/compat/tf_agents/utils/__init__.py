"""Helpers for nests of tensors and arrays."""

from specnest.compat.tf_agents.utils import composite, nest_utils

__all__ = ["composite", "nest_utils"]
