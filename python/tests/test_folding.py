"""Folding batch norm, residuals and activations into convolutions."""

import copy
from itertools import chain

import pytest
import torch
import torch.nn.functional as F
from support import DEVICE, assert_close, channels_last, problems, randn
from torch import nn
from torch.nn.utils.parametrizations import weight_norm
from torch.nn.utils.parametrize import register_parametrization

from ptxgen import _C
from ptxgen.torch import accelerate, left_alone

pytestmark = pytest.mark.filterwarnings("ignore:ptxgen left")


@pytest.fixture(autouse=True)
def _inference():
    with torch.no_grad():
        yield


class Block(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8)
        self.side = nn.Sequential(nn.Conv2d(8, 8, 1, bias=False), nn.BatchNorm2d(8), nn.Dropout())
        self.body = body

    def forward(self, x):
        return self.body(self, x)


def folded_with_twin(model):
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for tensor in (*norm.parameters(), norm.running_mean, norm.running_var):
                tensor.uniform_(0.5, 1.5)
    stock = copy.deepcopy(model.to(DEVICE).eval())
    return accelerate(model, fold=True), stock


def residual_block(m, x):
    y = m.norm(m.conv(x))
    y += x
    return y.relu_()


def projecting_block(m, x):
    y = m.norm(m.conv(x))
    y += m.side(x)
    return y.relu_()


def adds_to_its_input(m, x):
    x += m.norm(m.conv(x))
    return x


def changes_an_alias(m, x):
    y = alias = m.norm(m.conv(x))
    y *= 2
    return y + alias


def changes_the_input_meanwhile(m, x):
    y = m.conv(x)
    x.neg_()
    return m.norm(y) + x


def uses_the_sum_twice(m, x):
    y = m.conv(x)
    return m.norm(y) + y


# A forward method, and the words that its last problem has and lacks.
BODIES = [
    (residual_block, ["'scale', 'residual')", "activation=relu"], []),
    (lambda m, x: F.silu(m.norm(m.conv(x))) + x, ["residual_last", "activation=silu"], []),
    (lambda m, x: F.relu(m.norm(m.conv(x)) + m.side(x)), ["filter=(1, 1)", "residual"], []),
    (lambda m, x: m.side(m.side(x).relu()) + x[:, :, :1], ["scale"], ["residual"]),
    (lambda m, x: m.side(x) + x.size(0), ["scale"], ["residual"]),
    (lambda m, x: m.side(x) + x.double(), ["scale"], ["residual"]),
    (lambda m, x: torch.add(m.side(x), x, alpha=2), ["scale"], ["residual"]),
    (lambda m, x: m.norm(F.leaky_relu(m.conv(x), 0.3)), ["negative_slope=0.3"], ["scale"]),
    (projecting_block, ["filter=(1, 1)", "residual", "activation=relu"], []),
    (adds_to_its_input, ["scale"], ["residual"]),
    (changes_an_alias, ["scale"], []),
    (changes_the_input_meanwhile, [], ["scale"]),
    (uses_the_sum_twice, [], ["scale"]),
]


@pytest.mark.parametrize(("body", "has", "lacks"), BODIES)
def test_only_what_keeps_the_meaning_is_folded(body, has, lacks):
    model, stock = folded_with_twin(Block(body))
    x = randn(2, 8, 6, 6)
    ours, theirs = x.clone(), x.clone()
    assert_close(model(ours), stock(theirs), 1e-5)
    assert_close(ours, theirs)
    last = problems(model, x)[-1]
    assert all(words in last for words in has)
    assert not any(words in last for words in lacks)


@pytest.mark.parametrize(
    "activation",
    [
        nn.ReLU(True),
        nn.ReLU6(),
        nn.LeakyReLU(0.2),
        nn.Hardswish(),
        nn.SiLU(),
        nn.GELU(),
        nn.GELU("tanh"),
    ],
    ids=str,
)
def test_activation_modules_are_folded(activation):
    layers = nn.Sequential(nn.ConvTranspose2d(4, 8, 2, 2), nn.BatchNorm2d(8), activation)
    model, stock = folded_with_twin(layers)
    x = 8 * randn(1, 4, 4, 4)
    assert_close(model(x), stock(x))
    assert "activation=none" not in problems(model, x)[0]


def test_a_norm_that_holds_its_activation_is_folded_whether_or_not_the_weight_is_plain():
    layers = pytest.importorskip("timm.layers")
    convs = nn.Conv2d(4, 8, 1), weight_norm(nn.Conv2d(8, 8, 1))
    norms = (layers.BatchNormAct2d(8, act_layer=nn.SiLU) for _ in convs)
    model, stock = folded_with_twin(nn.Sequential(*chain(*zip(convs, norms, strict=True))))
    x = randn(1, 4, 4, 4)
    assert_close(model(x), stock(x))
    assert "activation=silu" in problems(model, x)[0]


def train_a_step(model, x):
    model.train()(x)
    model.eval()


def write_through_data(model, x):
    model.norm.weight.data.mul_(2)
    model.conv.weight.data.mul_(2)
    model.eval()


def load_other_weights(model, x):
    model.load_state_dict({name: 2 * value for name, value in model.state_dict().items()})


def train_only_the_norm(model, x):
    model.norm.train()
    model(x)
    model.norm.eval()


def drop_the_statistics(model, x):
    model.norm.running_mean = model.norm.running_var = None


def change_a_parametrized_bias(model, x):
    register_parametrization(model.conv, "bias", nn.Tanh())
    model(x)
    model.conv.parametrizations.bias.original.add_(1)


CHANGES = [
    lambda model, x: model.conv.weight.mul_(2),
    lambda model, x: model.norm.running_var.add_(1),
    lambda model, x: setattr(model.conv, "bias", nn.Parameter(model.conv.bias + 1)),
    lambda model, x: setattr(model, "norm", nn.Identity()),
    lambda model, x: model.norm.register_forward_hook(lambda module, args, y: -y),
    lambda model, x: model.norm.train(),
    lambda model, x: setattr(model.norm, "eps", 1.0),
    train_a_step,
    train_only_the_norm,
    write_through_data,
    load_other_weights,
    drop_the_statistics,
    change_a_parametrized_bias,
]


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_results_follow_later_changes(change, autocast):
    model, stock = folded_with_twin(Block(residual_block))
    x = channels_last(randn(2, 8, 6, 6)).to(torch.float16 if autocast else torch.float32)
    with torch.autocast(DEVICE, torch.float16, enabled=autocast, cache_enabled=False):
        model(x)
        for each in (model, stock):
            change(each, x)
        assert_close(model(x), stock(x), 2e-3 if autocast else 1e-5)


class Listed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8), nn.ReLU()])

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


@pytest.mark.parametrize(
    "change",
    [
        lambda layers: layers.__setitem__(2, nn.Tanh()),
        lambda layers: layers.append(nn.Tanh()),
        lambda layers: layers.pop(1),
    ],
    ids=["replace", "append", "remove"],
)
def test_results_follow_changes_of_a_module_list(change):
    (model, stock), x = folded_with_twin(Listed()), randn(1, 8, 6, 6)
    assert "activation=relu" in problems(model, x)[0]
    for each in (model, stock):
        change(each.layers)
    assert_close(model(x), stock(x))


def test_accelerating_again_reads_the_code_again():
    model, stock = folded_with_twin(Block(residual_block))
    model.body = stock.body = uses_the_sum_twice
    x = randn(1, 8, 6, 6)
    assert_close(accelerate(model, fold=True)(x), stock(x))


def test_a_model_can_change_its_type_and_leave_inference_mode():
    model, stock = folded_with_twin(Block(residual_block))
    x = randn(1, 8, 6, 6)
    with torch.inference_mode():
        model(x)
    assert_close(model.eval()(x), stock(x))
    assert_close(model.double()(x.double()), stock.double()(x.double()))


def test_gradients_in_eval_mode_reach_the_batch_norm():
    x, models = randn(1, 8, 6, 6), folded_with_twin(Block(residual_block))
    with torch.enable_grad():
        assert_close(*(torch.autograd.grad(m(x).sum(), m.norm.weight)[0] for m in models))


def test_a_filter_that_needs_repacking_is_prepared_once_for_each_value(monkeypatch):
    def counting(*args):
        calls.append(prepare(*args))

    calls, prepare = [], _C.prepare_filter
    monkeypatch.setattr(_C, "prepare_filter", counting)
    model, stock = folded_with_twin(nn.Conv2d(128, 128, 3, padding=1).half())
    x = channels_last(randn(2, 128, 14, 14, dtype=torch.float16))
    for count in (1, 2):
        for _ in range(2):
            assert_close(model(x), stock(x), 1e-3)
        assert len(calls) == count
        for each in (model, stock):
            each.weight.neg_()


def keeps_features(m, x):
    m.features = residual_block(m, x)
    return m.features


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda m, x: residual_block(m, m.side(x)) if x.sum() < 1e9 else x, "control flow"),
        (keeps_features, "it sets attributes"),
    ],
)
def test_a_method_that_cannot_be_traced_is_reported_and_its_children_are_folded(body, words):
    model, stock = folded_with_twin(Block(body))
    assert words in left_alone(model)[""]
    assert list(left_alone(model)) == ["", "norm"]
    assert not hasattr(model, "features")
    x = randn(1, 8, 6, 6)
    assert_close(model(x), stock(x))
    assert "scale" in problems(model.side, x)[0]


class Asking(Block):
    def forward(self, x):
        return self.side(x) if isinstance(x, torch.Tensor) else -self.side(x)


def test_a_method_that_tests_types_is_not_traced():
    model, stock = folded_with_twin(Asking(None))
    assert "it tests types" in left_alone(model)[""]
    x = randn(1, 8, 6, 6)
    assert_close(model(x), stock(x))
