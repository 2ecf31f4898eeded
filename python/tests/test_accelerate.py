"""Routing whole models."""

import copy
import gc
import pickle
import weakref

import pytest
import torch
from support import DEVICE, assert_close, problems, randn
from torch import nn
from torch.nn.utils import parametrizations, parametrize

from ptxgen.torch import accelerate, left_alone


def small_model():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm2d(8),
        nn.Tanh(),
        nn.Dropout(0.1),
        nn.Conv2d(8, 8, 3, stride=2, groups=8),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.ConvTranspose2d(8, 2, 2, stride=2),
    ).to(DEVICE)


def with_twin(model, *args, **kwargs):
    stock = copy.deepcopy(model)
    return accelerate(model, *args, **kwargs), stock


def test_every_layer_is_routed_and_the_model_stays_the_same_object():
    model = small_model()
    before, parameters = repr(model), list(model.parameters())
    state = copy.deepcopy(model.state_dict())
    assert accelerate(accelerate(model)) is model
    assert repr(model) == before
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert left_alone(model) == {}
    assert len(problems(model, randn(2, 3, 8, 8))) == 4


def test_training_follows_pytorch():
    x, losses = randn(4, 3, 8, 8), []
    for model in with_twin(small_model()):
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(5):
            optimizer.zero_grad()
            loss = model(x).square().mean()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    assert losses[:5] == pytest.approx(losses[5:], rel=1e-4)
    assert losses[4] < losses[0]


def test_an_example_compiles_all_passes_and_changes_nothing(capsys):
    model, x = small_model(), randn(2, 3, 9, 9)
    state, seed = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    accelerate(model, x)
    assert "ptxgen: compiling" in capsys.readouterr().err
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), seed)
    assert all(parameter.grad is None for parameter in model.parameters())
    with torch.autograd.set_multithreading_enabled(False):
        lines = problems(lambda: model(x).backward(randn(2, 2, 16, 16)))
    assert any("pass=wgrad" in line for line in lines)
    assert all("specialize" in line for line in lines)


def test_a_tuned_model_gives_the_same_results():
    x = randn(1, 3, 7, 7)
    model, stock = with_twin(small_model().eval(), x, tune=True)
    assert_close(model(x), stock(x))


@pytest.mark.parametrize("fold", [False, True])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@torch.no_grad()
def test_a_copy_is_accelerated_and_has_its_own_parameters(clone, fold):
    model, x = accelerate(small_model().eval(), fold=fold), randn(1, 3, 8, 8)
    want = model(x)
    twin = clone(model)
    assert problems(twin, x) == problems(model, x)
    model[0].weight.zero_()
    assert torch.equal(twin(x), want)


def test_a_dropped_model_is_freed_without_the_garbage_collector():
    model = accelerate(small_model().eval(), fold=True)
    gc.collect()
    with torch.no_grad():
        model(randn(1, 3, 8, 8))
    weight = weakref.ref(model[0].weight)
    del model
    assert weight() is None


def test_a_module_follows_later_changes_of_its_attributes():
    models, x = with_twin(nn.Conv1d(2, 3, 3).to(DEVICE)), randn(1, 2, 9)
    for model in models:
        model(x)
        model.stride, model.dilation = 2, (2,)
    assert_close(*(model(x) for model in models))


def test_a_transposed_module_takes_an_output_size():
    model, stock = with_twin(nn.ConvTranspose1d(2, 3, 3, stride=3).to(DEVICE))
    x = randn(2, 5)
    assert_close(model(x, output_size=[17]), stock(x, output_size=[17]))


@pytest.mark.parametrize("fold", [False, True])
@torch.no_grad()
def test_a_parametrized_weight_is_routed_and_can_be_made_plain(fold):
    conv, x = parametrizations.weight_norm(nn.Conv1d(2, 3, 3)).to(DEVICE).eval(), randn(1, 2, 9)
    want = conv(x)
    assert_close(accelerate(conv, fold=fold)(x), want)
    assert problems(conv, x)
    parametrize.remove_parametrizations(conv, "weight")
    assert_close(conv(x), want)
    assert problems(conv, x)


class Doubling(nn.Conv1d):
    def forward(self, x):
        return 2 * super().forward(x)


def test_layers_that_stay_with_pytorch_are_reported_with_the_reason():
    layers = {
        "own": Doubling(1, 1, 1),
        "area": nn.Upsample(3, mode="area"),
        "lazy": nn.LazyConv1d(1, 1),
        "complex": nn.Conv1d(1, 1, 1, dtype=torch.complex64),
        "elsewhere": nn.Conv1d(1, 1, 1, device="meta"),
    }
    with pytest.warns(UserWarning, match="own: it has a forward method of its own"):
        model = accelerate(nn.ModuleDict(layers))
    words = ["of its own", "'area'", "lazy", "complex64", "on meta"]
    assert list(left_alone(model)) == list(layers)
    assert all(w in reason for w, reason in zip(words, left_alone(model).values(), strict=True))
    assert model["complex"](torch.ones(1, 1, 2, dtype=torch.complex64)).shape == (1, 1, 2)


def test_torch_func_gets_pytorch_s_own_layers():
    model, stock = with_twin(nn.Conv1d(2, 3, 3).to(DEVICE))
    x = randn(4, 2, 9)
    assert_close(*(torch.func.jacrev(each)(x) for each in (model, stock)))


@pytest.mark.parametrize("fold", [False, True])
@torch.no_grad()
def test_a_compiled_model_has_one_graph_with_our_operators(fold):
    def backend(graph, inputs):
        targets.extend(str(node.target) for node in graph.graph.nodes)
        return graph

    targets, x = [], randn(1, 3, 8, 8)
    model, stock = with_twin(small_model().eval(), fold=fold)
    assert_close(torch.compile(model, fullgraph=True, backend=backend)(x), stock(x))
    assert sum(target.startswith("ptxgen.") for target in targets) == 4
    assert any("batch_norm" in target for target in targets) != fold
