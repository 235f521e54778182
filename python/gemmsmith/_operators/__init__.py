"""The operators `torch.ops.gemmsmith.*`, which PyTorch can see. Importing this registers them."""

from . import gradients as gradients
from . import groups as groups
