"""Places where stacks contradict each other, as in moving eyes, flowing blood or displaced fat.

No image explains them all there, and the best compromise is striped. So all of them count for
less there, and the prior for more.
"""

import attrs
import numpy as np
from torch import Tensor
from torch.nn.functional import avg_pool3d

from mpflow.toolkit import Shape, linear_estimate
from mpflow_operators.image.stacks.joint import JointStacks
from mpflow_operators.image.stacks.placed import Placed

_CONFLICT = 2.0  # times the noise; simulated stacks that agree leave more in 1% of their voxels
_WINDOW = 7  # voxels of the result, over which a residual is judged


def _local_mean(values: Tensor, stack: Placed, size: Shape) -> Tensor:
    last = stack.indices.new_tensor(size)[:, None] - 1
    places = tuple(stack.indices.round().clamp(min=0).minimum(last).long())
    grid = values.new_zeros(1, *size)
    grid[0][places] = values
    for axis, width in enumerate(np.linalg.norm(stack.mapping[:3, :3], axis=0)):
        reach = min(int(_WINDOW / 2 / width), (size[axis] - 1) // 2)
        window = [2 * reach + 1 if a == axis else 1 for a in range(3)]
        grid = avg_pool3d(grid, window, 1, [n // 2 for n in window])
    return grid[0][places]


def without_conflicts(
    operator: JointStacks, sizes: list[Shape], noise: float, gain: float
) -> tuple[JointStacks, list[float]]:
    """The operator with less weight where a linear fit fails, and the share of each stack so."""
    y = operator.measurement()
    residual = y - operator.forward(linear_estimate(operator, y, noise, gain))
    parts = operator.split((residual / (_CONFLICT * noise)).square())
    excess = [_local_mean(*each) for each in zip(parts, operator.stacks, sizes, strict=True)]
    weights = [w / e.clamp(min=1).sqrt() for w, e in zip(operator.weights, excess, strict=True)]
    return attrs.evolve(operator, weights=weights), [float((e > 1).float().mean()) for e in excess]
