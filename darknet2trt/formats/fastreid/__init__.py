"""FastReID's ResNets, from a FastRT `.wts` or a PyTorch `.pth`."""
