"""The DAS paper's three optimisers: SGD with momentum, RMSprop and Adam."""

from torch import Tensor, nn, optim

from slabwatch.site.training_recipe import Optimiser, Recipe

DEFAULT_LEARNING_RATE: dict[Optimiser, float] = {"sgdm": 0.03, "rmsprop": 5e-4, "adam": 1e-3}


def new_optimiser(model: nn.Module, recipe: Recipe, rate: Tensor) -> optim.Optimizer:
    """Make the recipe's optimiser. The learning `rate` is a tensor, so that a CUDA graph can change it."""
    weights = model.parameters()
    momentum = recipe.momentum
    decay = recipe.weight_decay
    match recipe.optimiser:
        case "sgdm":
            return optim.SGD(weights, rate, momentum, weight_decay=decay, nesterov=momentum > 0, fused=True)
        case "rmsprop":
            return optim.RMSprop(weights, rate, momentum, weight_decay=decay, capturable=rate.is_cuda)
        case "adam":
            return optim.Adam(
                weights, rate, (momentum, 0.999), weight_decay=decay, fused=True, capturable=rate.is_cuda
            )
