"""Small definitions of three well-known models, with seeded random weights.

`build(NAME)` gives a model in eval mode and its arguments. Run as a script, this compiles and calls
one, so that it can be imported:

    unfuse import tests/models.py -o out -- resnet18 --size 64
"""

import argparse
from collections.abc import Callable

import torch
from torch import nn


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU(inplace=True)
        self.shortcut: nn.Module = nn.Identity()
        if stride != 1 or inputs != outputs:
            self.shortcut = nn.Sequential(
                nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out += self.shortcut(x)
        return self.relu(out)


class ResNet18(nn.Module):
    """He et al. 2015. At the usual width of 64 it has 11,689,512 parameters."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, width, 7, 2, padding=3, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, padding=1),
        )
        blocks, inputs = [], width
        for stage in range(4):
            outputs = width << stage
            blocks += [BasicBlock(inputs, outputs, 2 if stage else 1)]
            blocks += [BasicBlock(outputs, outputs, 1)]
            inputs = outputs
        self.blocks = nn.Sequential(*blocks)
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Linear(inputs, 1000)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.classifier(self.pool(self.blocks(self.stem(x))).flatten(1))


class TransformerBlock(nn.Module):
    """Pre-norm, with causal attention."""

    HEADS = 4

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width), nn.Dropout(0.1)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, length, width = x.shape
        parts = self.qkv(self.norm1(x)).split(width, dim=2)
        q, k, v = (part.view(batch, length, self.HEADS, -1).transpose(1, 2) for part in parts)
        scores = q @ k.transpose(-2, -1) / (width // self.HEADS) ** 0.5
        future = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)
        attended = scores.masked_fill(future, float("-inf")).softmax(-1) @ v
        x = x + self.merge(attended.transpose(1, 2).reshape(batch, length, width))
        return x + self.mlp(self.norm2(x))


def normalised_convolution(width: int) -> list[nn.Module]:
    return [nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width)]


class SrganGenerator(nn.Module):
    """Ledig et al. 2017, with 5 residual blocks. It scales an image up four times."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.head = nn.Sequential(nn.Conv2d(3, width, 9, padding=4), nn.PReLU())
        self.blocks = nn.ModuleList(
            nn.Sequential(
                *normalised_convolution(width), nn.PReLU(), *normalised_convolution(width)
            )
            for _ in range(5)
        )
        self.neck = nn.Sequential(*normalised_convolution(width))
        doublings = [
            nn.Sequential(nn.Conv2d(width, 4 * width, 3, padding=1), nn.PixelShuffle(2), nn.PReLU())
            for _ in range(2)
        ]
        self.tail = nn.Sequential(*doublings, nn.Conv2d(width, 3, 9, padding=4))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first = features = self.head(x)
        for block in self.blocks:
            features = features + block(features)
        return self.tail(first + self.neck(features)).tanh()


# For each model: its class, its default size, and its input's shape for a size and a width.
MODELS: dict[str, tuple[Callable[[int], nn.Module], int, Callable[[int, int], tuple[int, ...]]]] = {
    "resnet18": (ResNet18, 224, lambda size, _: (1, 3, size, size)),
    "transformer": (TransformerBlock, 32, lambda size, width: (2, size, width)),
    "srgan": (SrganGenerator, 24, lambda size, _: (1, 3, size, size)),
}


def build(
    name: str, size: int | None = None, width: int = 64
) -> tuple[nn.Module, tuple[torch.Tensor]]:
    """`size` is the side of the image, or the number of tokens."""
    make, usual_size, shape = MODELS[name]
    torch.manual_seed(0)
    model = make(width).eval()
    # A fresh norm is the identity, which would hide a fault in what it does with its tensors.
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, std=0.1)
        if isinstance(module, nn.BatchNorm2d):
            nn.init.normal_(module.running_mean, std=0.1)
            nn.init.uniform_(module.running_var, 0.5, 1.5)
    return model, (torch.randn(shape(size or usual_size, width)),)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("--size", type=int, help="the image's side, or the number of tokens")
    parser.add_argument("--width", type=int, default=64, help="channels of the first layer")
    parser.add_argument("--train", action="store_true", help="training mode, with a backward pass")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    model, arguments = build(options.name, options.size, options.width)
    model, arguments = model.to(options.device), (arguments[0].to(options.device),)
    with torch.set_grad_enabled(options.train):
        output = torch.compile(model.train(options.train))(*arguments)
        if options.train:
            output.square().mean().backward()
    print(options.name, tuple(output.shape), float(output.detach().abs().mean()))


if __name__ == "__main__":
    main()
