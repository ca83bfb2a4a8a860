"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
RecipeName = Annotated[
    str | None, Parameter(help="A recipe's name, a TOML file, or an earlier run's .mpflow.json.")
]
Changes = Annotated[
    tuple[str, ...],
    Parameter(name="--set", negative=(), help="Change the recipe, as key=value. May be repeated."),
]
Seed = Annotated[int | None, Parameter(help="Seeds all randomness.")]
Device = Annotated[
    str | None, Parameter(help="cpu, cuda or cuda:N. By default CUDA, if there is one.")
]
Threads = Annotated[
    int | None,
    Parameter(
        help="CPU threads. Set it when runs share a machine. By default, one for each core.",
        validator=validators.Number(gte=1, lte=1024),
    ),
]
