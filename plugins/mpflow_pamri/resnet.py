"""ResNet18 (He et al. 2016) for one channel, at any width."""

from torch import Tensor, nn


def _conv_norm(inputs: int, outputs: int, size: int, stride: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.stride = stride = outputs // inputs
        self.first = _conv_norm(inputs, outputs, 3, stride)
        self.second = _conv_norm(outputs, outputs, 3, 1)
        self.skip = nn.Identity() if stride == 1 else _conv_norm(inputs, outputs, 1, 1)
        nn.init.zeros_(self.second.get_parameter("1.weight"))  # it starts as its skip

    def forward(self, x: Tensor) -> Tensor:
        # The same as a strided 1×1 convolution, whose backward pass crashes torch on AVX2.
        skipped = self.skip(x[..., :: self.stride, :: self.stride])
        return (self.second(self.first(x).relu()) + skipped).relu()


def resnet18(width: int, features: int) -> nn.Sequential:
    """The published network has a width of 64."""
    widths = [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
    return nn.Sequential(
        _conv_norm(1, width, 7, 2),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        *map(_Block, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], features),
    )
