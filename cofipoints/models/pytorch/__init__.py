"""Methods trained with PyTorch. Only the `*trainer` modules import it, when training starts."""
