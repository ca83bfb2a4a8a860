"""Each check fails, for the right reason, on a component with one fault."""

from types import SimpleNamespace

import attrs
import pytest
import torch
from torch.nn.functional import avg_pool2d

from mpflow import testing
from mpflow.numerics.random import white_noise
from mpflow.protocols import Estimate, State


def expect_breach(check, component, promise):
    if promise is None:  # the sound component that the faulty ones are made from
        return check(component)
    with pytest.raises(testing.ContractError, match=promise):
        return check(component)


class Shift:
    """Centres the columns, and shades each slice by its own gain."""

    free_axes, undersampling = (2,), (1.0, 1.0, 1.0)

    def __init__(self, gains):
        self.gains = gains

    def forward(self, x):
        return torch.fft.fftshift(x, 1) * self.gains

    def adjoint(self, y):
        return torch.fft.ifftshift(y * self.gains, 1)

    def select(self, axis, span):
        return type(self)(self.gains[span])


class Shade(Shift):
    """Only the gains, which makes it local."""

    def forward(self, x):
        return x * self.gains

    adjoint = forward


OPERATOR_FAULTS = [
    ({}, None),
    ({"adjoint": lambda s, y: torch.fft.fftshift(y * s.gains, 1)}, r"17, 19.*adjoint\(y\)"),
    ({"adjoint": lambda s, y: 1.01 * Shift.adjoint(s, y)}, r"adjoint\(y\)"),
    ({"adjoint": lambda s, y: Shift.adjoint(s, y)[1:]}, "volume's shape"),
    ({"forward": lambda s, x: Shift.forward(s, x).relu()}, "linear"),
    ({"forward": lambda s, x: Shift.forward(s, x) + 0.01}, "linear"),
    ({"forward": lambda s, x: Shift.forward(s, x.detach())}, "autograd must pass"),
    ({"forward": lambda s, x: Shift.forward(s, (x + x.detach()) / 2)}, "autograd through"),
    ({"forward": lambda s, x: torch.fft.fftshift(x.mul_(s.gains), 1)}, "in place"),
    ({"prox": lambda s, x, y, w: (s.adjoint(y) + 2 * w * x) / (s.gains**2 + 2 * w)}, "minimise"),
    ({"select": lambda s, axis, span: Shift(s.gains[:2])}, "select on axis 2"),
    ({"sampled": torch.tensor(False)}, "sampled"),
    ({"interpolate": lambda s, y: y[..., :1]}, "interpolate"),
]


@pytest.mark.parametrize(("fault", "promise"), OPERATOR_FAULTS)
def test_operator(fault, promise):
    faulty = type("Faulty", (Shift,), fault)
    settings = SimpleNamespace(build=lambda shape, g: faulty(1 + torch.rand(shape[2], generator=g)))
    expect_breach(testing.check_operator, settings, promise)


@pytest.mark.parametrize(
    ("crop", "promise"),
    [
        (lambda s, box: (Shade(s.gains[box[2]]), box), None),
        (lambda s, box: (Shade(s.gains[box[2]].flip(0)), box), "crop must match"),
        (lambda s, box: (Shade(s.gains[box[2]]), (slice(0, 3), *box[1:])), "crop must match"),
    ],
)
def test_cropped_operator(crop, promise):
    local = type("Local", (Shade,), {"crop": crop})
    settings = SimpleNamespace(build=lambda shape, g: local(1 + torch.rand(shape[2], generator=g)))
    expect_breach(testing.check_operator, settings, promise)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_an_operator_that_stays_on_the_cpu_fails_on_cuda_alone():
    settings = SimpleNamespace(build=lambda shape, _: Shift(torch.linspace(1, 2, shape[2])))
    testing.check_operator(settings)
    with pytest.raises(RuntimeError, match="same device"):
        testing.check_operator(settings, device="cuda")


def test_operator_built_from_the_global_generator():
    settings = SimpleNamespace(build=lambda shape, _: Shift(1 + torch.rand(shape[2])))
    expect_breach(testing.check_operator, settings, "one seed")


def smooth(x):
    return avg_pool2d(x, 3, 1, 1, count_include_pad=False)


@pytest.mark.parametrize(
    ("denoise", "promise"),
    [
        (lambda x, c: smooth(x), None),
        (lambda x, c: x, "lower the noise"),
        (lambda x, c: smooth(x)[:, :48], "shape"),
        (lambda x, c: x.copy_(smooth(x)), "in place"),
        (lambda x, c: smooth(x) + 0.01 * torch.randn_like(x), "one estimate"),
        (lambda x, c: smooth(x) * (c.aux.mean() / c.aux.mean()), "finite"),
        (lambda x, c: 0.7 * smooth(x) + 0.3 * x.mean(0), "others in its batch"),
    ],
)
def test_prior(denoise, promise):
    prior = SimpleNamespace(bind=lambda c: lambda x, level, previous=None: Estimate(denoise(x, c)))
    expect_breach(testing.check_prior, prior, promise)


def squares(x, context):
    return (context.coverage * (x - context.aux) ** 2).mean((1, 2))


@pytest.mark.parametrize(
    ("loss", "promise"),
    [
        (squares, None),
        (lambda x, c: squares(x, c).sum(), "one number for each slice"),
        (lambda x, c: squares(x, c).detach(), "differentiable"),
        (lambda x, c: squares(x.round(), c), "not be zero"),
        (lambda x, c: squares(x.abs().sqrt(), c), "gradient must be finite"),
        (lambda x, c: squares(x, c) * torch.rand(()), "one loss"),
        (lambda x, c: squares(x / x.mean(), c), "others in its batch"),
        (lambda x, c: ((x - c.aux) ** 2).mean((1, 2)), "does not cover"),
        (lambda x, c: -(c.coverage * (x.diff(dim=1, append=x[:, :1])) ** 2).sum((1, 2)), "aligned"),
    ],
)
def test_guidance(loss, promise):
    guidance = SimpleNamespace(bind=lambda context: lambda x: loss(x, context))
    expect_breach(testing.check_guidance, guidance, promise)


class Walk:
    steps = 4

    def start(self, posterior, seed):
        self.last = posterior.first + 0.1 * seed
        return State(self.last, posterior.first)

    def step(self, posterior, state, generator):
        self.last = self.move(state, 0.01 * white_noise(state.x, generator))
        return State(self.last, self.last, state.step + 1)

    def move(self, state, noise):
        return state.x + noise


@pytest.mark.parametrize(
    ("fault", "promise"),
    [
        ({}, None),
        ({"move": lambda s, state, noise: state.x + 0.01 * torch.randn_like(noise)}, "generator"),
        ({"move": lambda s, state, noise: s.last + noise}, "all it needs to go on"),
        ({"move": lambda s, state, noise: state.x.add_(noise)}, "in place"),
        ({"move": lambda s, state, noise: (state.x + noise).real}, "complex64"),
        ({"move": lambda s, state, noise: noise}, "fit the measurement"),
        ({"step": lambda s, posterior, state, generator: state}, "add 1"),
    ],
)
def test_sampler(fault, promise):
    expect_breach(testing.check_sampler, type("Faulty", (Walk,), fault)(), promise)


@pytest.mark.parametrize(
    ("change", "promise"),
    [
        (lambda state: {}, None),
        (lambda state: {"x": torch.randn_like(state.x)}, "generator"),
        (lambda state: {"x": state.x[:1]}, "shape"),
        (lambda state: {"step": 99}, "last step"),
    ],
)
def test_seeder(change, promise):
    def seed(sampler, posterior, generator):
        state = sampler.start(posterior, white_noise(posterior.first, generator))
        return attrs.evolve(state, **change(state))

    expect_breach(testing.check_seeder, SimpleNamespace(seed=seed), promise)


@pytest.mark.parametrize(
    ("score", "promise"),
    [
        (lambda c: float((c.result - c.truth).norm()), None),
        (lambda c: (c.result - c.truth).norm(), "finite float"),
        (lambda c: float("nan"), "finite float"),
        (lambda c: float(c.result.sub_(c.truth).norm()), "in place"),
        (lambda c: float(torch.rand(())), "one score"),
        (lambda c: float(c.truth.norm()), "follow the damage"),
    ],
)
def test_metric(score, promise):
    expect_breach(testing.check_metric, SimpleNamespace(score=score), promise)


@pytest.mark.parametrize(
    ("write", "promise"),
    [
        (lambda job, file: file.write_text(str(job.seed)), None),
        (lambda job, file: None, "must write"),
        (lambda job, file: (job.folders[0] / "cache").touch(), "leave the dataset"),
        (lambda job, file: file.write_text(str(torch.rand(3))), "job.seed"),
        (lambda job, file: file.write_text(str(file.exists())), "finished job"),
    ],
)
def test_trainer(write, promise):
    def train(job):
        job.output.mkdir(exist_ok=True)
        write(job, job.output / "weights")
        return {"loss": 1.0}

    expect_breach(testing.check_trainer, SimpleNamespace(train=train), promise)
