"""Samplers, seeders and the baselines."""

from mpflow import Component, hookimpl
from mpflow_samplers.diffpir import DiffPIR
from mpflow_samplers.dps import DPS
from mpflow_samplers.draw import Draw
from mpflow_samplers.dynamic_dps import DynamicDPS
from mpflow_samplers.guided import Guided
from mpflow_samplers.interpolate import Interpolate
from mpflow_samplers.proximal import Proximal
from mpflow_samplers.seeding import BestOf, GradientSeed
from mpflow_samplers.total_variation import DirectionalTV, TotalVariation

MPFLOW_API = 1


@hookimpl
def mpflow_components() -> list[Component]:
    return [
        Component("sampler", "proximal", Proximal),
        Component("sampler", "guided", Guided),
        Component("sampler", "draw", Draw),
        Component("sampler", "dps", DPS),
        Component("sampler", "dynamic-dps", DynamicDPS),
        Component("sampler", "diffpir", DiffPIR),
        Component("sampler", "tv", TotalVariation),
        Component("sampler", "dtv", DirectionalTV),
        Component("sampler", "interpolate", Interpolate),
        Component("seeder", "best-of", BestOf),
        Component("seeder", "gradient", GradientSeed),
    ]
