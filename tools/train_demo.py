"""Train the demo detector on the CPU and write darknet2trt/demo/shapes.weights.

    pip install -e . torch
    python tools/train_demo.py

The pictures come from darknet2trt.demo.scenes, so nothing is downloaded. `Network` and the
constants below mirror shapes.cfg: change them together.
"""

import argparse
import struct
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from darknet2trt.demo import scenes

WIDTH, HEIGHT, STRIDE = 256, 160, 16
ANCHORS = torch.tensor([[22.0, 24.0], [38.0, 42.0]])
SCALE_X_Y = 2
ENTRIES = 5 + len(scenes.NAMES)
BATCH = 16


def block(inputs: int, filters: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    """A [convolutional] section with batch_normalize=1, pad=1 and activation=leaky."""
    return nn.Sequential(
        nn.Conv2d(inputs, filters, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(filters),
        nn.LeakyReLU(0.1, inplace=True),
    )


class Network(nn.Module):
    """The layers of shapes.cfg, declared in its order, which is that of the weights file."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(block(3, 12, 3, 2), block(12, 24, 3, 2), block(24, 32, 3, 2))
        self.residual = block(32, 32)
        self.down = block(32, 48, 3, 2)
        self.context = nn.Sequential(
            nn.MaxPool2d(2), block(48, 64), block(64, 32, 1), nn.Upsample(scale_factor=2)
        )
        self.merge = block(32 + 48, 56)
        self.head = nn.Conv2d(56, len(ANCHORS) * ENTRIES, 1)
        with torch.no_grad():
            self.head.bias[4::ENTRIES] = -4  # nearly every cell is empty: start from that

    def forward(self, images: Tensor) -> Tensor:
        """Return logits as (image, row, column, anchor, entry)."""
        x = self.stem(images)
        x = self.down(x + self.residual(x))
        x = self.head(self.merge(torch.cat([self.context(x), x], dim=1)))
        return x.permute(0, 2, 3, 1).unflatten(3, (len(ANCHORS), ENTRIES))


def example(seed: int) -> tuple[Tensor, Tensor]:
    """Return an RGB picture and, for each cell, its object: x1, y1, x2, y2, class (-1: none).

    An object belongs to the four cells nearest to its centre, all of which can reach it with
    scale_x_y=2. They learn the same box, so NMS leaves one.
    """
    frame, truths = scenes.picture(seed)
    if seed % 2:  # the demo detects on compressed video
        _, jpeg = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 40 + seed % 50])
        frame = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    image = cv2.cvtColor(cv2.resize(frame, (WIDTH, HEIGHT)), cv2.COLOR_BGR2RGB)
    cells = torch.full((HEIGHT // STRIDE, WIDTH // STRIDE, 5), -1.0)
    for truth in truths:
        box = np.array(truth.box) * np.tile([WIDTH / scenes.WIDTH, HEIGHT / scenes.HEIGHT], 2)
        column, row = np.rint((box[:2] + box[2:]) / 2 / STRIDE).astype(int)
        nearest = cells[max(row - 1, 0) : row + 1, max(column - 1, 0) : column + 1]
        nearest[:] = torch.tensor([*box, truth.class_id])
    return torch.from_numpy(image), cells


def augment(images: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """Scale bytes to the network's input, with random mirroring and swapped colours."""
    for axis, extent, low, high in ((2, WIDTH, 0, 2), (1, HEIGHT, 1, 3)):
        if torch.rand(()) < 0.5:
            images, cells = images.flip(axis), cells.flip(axis)
            cells[..., [low, high]] = extent - cells[..., [high, low]]
    return images[..., torch.randperm(3)].permute(0, 3, 1, 2) / 255, cells


def decode(logits: Tensor) -> Tensor:
    """Return x1, y1, x2, y2 in input pixels, by the rule of [yolo]."""
    rows, columns = torch.arange(logits.shape[1]), torch.arange(logits.shape[2])
    corner = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1).unsqueeze(2)
    centre = (corner + SCALE_X_Y * logits[..., :2].sigmoid() - (SCALE_X_Y - 1) / 2) * STRIDE
    half = logits[..., 2:4].exp() * ANCHORS / 2
    return torch.cat([centre - half, centre + half], dim=-1)


def loss(logits: Tensor, cells: Tensor) -> Tensor:
    """Box, objectness and class errors per object cell. Every anchor learns every object."""
    wanted = cells.unsqueeze(3).expand(-1, -1, -1, len(ANCHORS), -1)
    present = wanted[..., 4] >= 0
    boxes, classes = wanted[present][:, :4], wanted[present][:, 4].long()
    sizes = (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    box_error = ((decode(logits)[present] - boxes).abs() / sizes).sum()
    entropy = functional.binary_cross_entropy_with_logits
    object_error = entropy(logits[..., 4], present.float(), reduction="sum")
    one_hot = functional.one_hot(classes, len(scenes.NAMES)).float()
    class_error = entropy(logits[present][:, 5:], one_hot, reduction="sum")
    return (3 * box_error + object_error + class_error) / present.sum().clamp(min=1)


def train(pictures: int, steps: int) -> Network:
    torch.manual_seed(0)
    images, cells = map(torch.stack, zip(*map(example, range(pictures)), strict=True))
    network = Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, steps, pct_start=0.1)
    for step in range(steps):
        chosen = torch.randint(pictures, (BATCH,))
        inputs, wanted = augment(images[chosen], cells[chosen])
        error = loss(network(inputs), wanted)
        optimiser.zero_grad()
        error.backward()
        optimiser.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step} of {steps}: loss {error.item():.3f}", flush=True)
    return network.eval()


def darknet_weights(network: Network, seen: int) -> bytes:
    """Return a .weights file: version 0.2.5, the images seen, then each layer's floats."""
    tensors = []
    for module in network.modules():
        if isinstance(module, nn.Sequential) and isinstance(module[0], nn.Conv2d):
            conv, norm, _ = module
            tensors += [norm.bias, norm.weight, norm.running_mean, norm.running_var, conv.weight]
    tensors += [network.head.bias, network.head.weight]
    floats = torch.cat([tensor.detach().flatten() for tensor in tensors])
    return struct.pack("<iiiQ", 0, 2, 5, seen) + floats.numpy().astype("<f4").tobytes()


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the demo detector.")
    parser.add_argument("--pictures", type=int, default=4000, help="how many to draw")
    parser.add_argument("--steps", type=int, default=5000, help=f"batches of {BATCH} pictures")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path(scenes.__file__).with_name("shapes.weights")
    )
    args = parser.parse_args()
    # One thread makes the result independent of the number of cores.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    network = train(args.pictures, args.steps)
    args.output.write_bytes(darknet_weights(network, seen=args.steps * BATCH))
    print(f"wrote {args.output} ({args.output.stat().st_size:,} bytes)")


if __name__ == "__main__":
    main()
