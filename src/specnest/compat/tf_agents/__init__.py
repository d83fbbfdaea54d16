"""TF-Agents 0.19's spec and nest modules. TensorFlow loads only when something needs it."""

from specnest.compat.tf_agents import specs, utils

__all__ = ["specs", "utils"]
