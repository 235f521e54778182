"""The one way down to the kernels: from tensors of any library to a Plan, and its launch."""
