"""Reach made differentiable in the weights, which is where training gets its gradients."""
