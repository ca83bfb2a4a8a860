"""The flaws that were found, for the sidecar and in plain words."""

from typing import Any

import numpy as np

from mpflow_operators.image.flaws.comparison import ACROSS, DOWN, GAIN, RIGHT, TURN


def passes_account(changes: np.ndarray, spacing: float) -> tuple[dict[str, Any], str]:
    """The findings, with a value for each pass, and a summary of how far apart they lay."""
    gains, shifts = np.exp(changes[:, GAIN]), changes[:, [DOWN, RIGHT]]
    turns, across = np.degrees(changes[:, TURN]), changes[:, ACROSS] * spacing
    table = {
        "gain": gains / gains.mean(),
        "shift_mm": shifts,
        "turn_degrees": turns,
        "across_mm": across,
    }
    differences = {
        "{:.1f}% in brightness": 100 * np.ptp(table["gain"]),
        "{:.1f} mm within the slices": np.linalg.norm(shifts - shifts[:, None], axis=2).max(),
        "a turn of {:.1f} degrees": np.ptp(turns),
        "{:.1f} mm across the slices": np.ptp(across),
    }
    *others, last = (text.format(size) for text, size in differences.items() if size)
    words = f"{', '.join(others)} and {last}" if others else last
    return (
        {name: (values.round(3) + 0.0).tolist() for name, values in table.items()},
        f"its {len(changes)} interleaved passes differed by {words}, which was corrected",
    )


def blanks_account(blanks: list[int]) -> str:
    listed = ", ".join(map(str, blanks))
    if len(blanks) == 1:
        return f"slice {listed} (counting from 0) is blank, so nothing was measured there"
    return f"slices {listed} (counting from 0) are blank, so nothing was measured there"
