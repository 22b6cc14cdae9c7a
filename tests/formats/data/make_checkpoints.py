"""Writes the checkpoints of this folder with PyTorch. Those here came from version 2.13.0."""

from collections import Counter, OrderedDict
from pathlib import Path

import numpy as np
import torch

grid = torch.arange(24.0).reshape(2, 3, 4)
state = OrderedDict(
    {
        "module.plain": grid,
        "permuted": grid.permute(2, 0, 1),
        "view": grid[1, :, 1::2],
        "half": grid.half(),
        "bfloat": grid.bfloat16().permute(2, 0, 1),
        "double": grid.double(),
        "parameter": torch.nn.Parameter(grid + 1),
        "scalar": torch.tensor(7),
        "empty": torch.zeros(0, 4),
    }
)
layer = torch.nn.Linear(2, 2)
optimizer = torch.optim.Adam(layer.parameters())
layer(torch.ones(2)).sum().backward()
optimizer.step()
checkpoint = {
    "optimizer": optimizer.state_dict(),
    "model": state,
    "lr_sched": {"milestones": Counter([40, 90]), "seen": {1, 2}},
    "metric": np.float64(0.9),
}
for protocol in (2, 4):
    for name in ("zip", "legacy"):
        path = Path(__file__).with_name(f"{name}-{protocol}.pth")
        torch.save(
            checkpoint, path, pickle_protocol=protocol, _use_new_zipfile_serialization=name == "zip"
        )
