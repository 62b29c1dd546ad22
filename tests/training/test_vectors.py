import torch
from torch import nn

from hero_flwr.training.vectors import gradient_vector, load_gradients, load_parameters, parameter_vector


def test_vectors_are_copies_of_the_trainable_parameters_in_any_memory_layout():
    model = nn.Sequential(nn.Conv2d(2, 2, 2), nn.BatchNorm2d(2)).to(memory_format=torch.channels_last)
    model[1].weight.requires_grad = False
    vector = torch.arange(20.0)
    assert gradient_vector(model).tolist() == [0] * 20
    load_parameters(model, vector)
    load_gradients(model, vector)
    vector.zero_()
    parameter_vector(model).zero_()
    assert parameter_vector(model).tolist() == gradient_vector(model).tolist() == list(range(20))
    assert (model[1].weight.tolist(), model[1].weight.grad, model[1].bias.tolist()) == ([1, 1], None, [18, 19])
