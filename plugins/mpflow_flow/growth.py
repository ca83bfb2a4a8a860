"""Growing a trained network into a larger one that, at first, gives the same answers."""

import torch

from mpflow.toolkit import ANY, MpflowError
from mpflow_flow.network import Architecture, Network


def _holding(old: Architecture, wanted: Architecture) -> Architecture:
    """The least architecture that holds both. A level keeps the width that it has."""
    widths = old.widths + wanted.widths[len(old.widths) :]
    depths = tuple(max(old.depth(level), wanted.depth(level)) for level in range(len(widths)))
    contrasts = tuple(dict.fromkeys((*old.contrasts, *wanted.contrasts)))
    flags = old.guide_cues or wanted.guide_cues, old.predicts_error or wanted.predicts_error
    return Architecture(widths, contrasts, depths, *flags)


def grown(network: Network, wanted: Architecture) -> Network:
    """New inputs, outputs, blocks and levels start with no effect, and new contrasts as "any"."""
    old = network.architecture
    if wanted.guide_cues and old.predicts_error and not old.guide_cues:
        raise MpflowError("guide cues cannot be added to weights that predict their error already")
    larger = Network(_holding(old, wanted))
    state, any_row = larger.state_dict(), old.contrasts.index(ANY)
    for name, tensor in network.state_dict().items():
        state[name] = torch.zeros_like(state[name])
        if name.endswith("_label.weight"):
            state[name][:] = tensor[any_row + name.startswith("aux")]
        state[name][tuple(map(slice, tensor.shape))] = tensor
    for name in ("weight", "bias") * (len(larger.rise) > len(network.rise)):
        state[f"rise.{len(network.rise)}.{name}"].zero_()
    larger.load_state_dict(state)
    return larger
