"""Times a training step and a scoring pass against plain PyTorch, on the same images, batch size and device.

    python -m benchmarks.training.step_speed [--device auto] [--ratios 1 7]

The plain PyTorch network is VGG-16's 13 padded convolutions with batch norm, run on 5 × 6 images in the same
training loop. The images are random, since their values do not affect the time taken. On a GPU the benchmark
also checks that the GPU's results agree with the CPU's, and exits with status 1 if not. The benchmark needs
only torch, numpy, scipy, numba and safetensors.
"""

import argparse
import copy
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import nn

from models.classifier.device import describe_device, pick_device
from models.classifier.inference import GPU_IMAGES, InferenceModel
from models.classifier.model import Model
from models.classifier.networks.vgg import HEAD_WIDTH, STAGE_WIDTHS
from slabwatch.site.training_recipe import Recipe
from ssl_training.data.dataset import Dataset, LabelledImages
from ssl_training.training import augment
from ssl_training.training.loop import Trainer, fit, new_model, strip_task
from tests.support.toy_dataset import toy_dataset

CPU = torch.device("cpu")


def plain_vgg16(channels: int, classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for widths in STAGE_WIDTHS:
        for width in widths:
            layers += [
                nn.Conv2d(channels, width, 3, padding=1, bias=False),
                nn.BatchNorm2d(width),
                nn.ReLU(True),
            ]
            channels = width
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
    head = nn.Linear(channels, HEAD_WIDTH), nn.ReLU(True), nn.Linear(HEAD_WIDTH, HEAD_WIDTH), nn.ReLU(True)
    return nn.Sequential(*layers, nn.Flatten(), *head, nn.Linear(HEAD_WIDTH, classes))


def plain_model(recipe: Recipe, dataset: Dataset) -> Model:
    model = new_model(recipe, dataset)
    model.members[0] = plain_vgg16(model.channels, len(dataset.classes))
    return model


def median_ms(entrants: dict[str, Callable[[], object]], device: torch.device) -> dict[str, float]:
    """Return the median time of each function being compared. The functions take turns, and the first turn is
    a warm-up.
    """
    calls, warm_up, turns = (20, 1, 7) if device.type == "cuda" else (1, 1, 5)
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(warm_up + turns):
        for name, call in entrants.items():
            start = time.perf_counter()
            for _ in range(calls):
                call()
            getattr(torch, device.type).synchronize()
            times[name].append(1e3 * (time.perf_counter() - start) / calls)
    return {name: statistics.median(each[warm_up:]) for name, each in times.items()}


def show(work: str, medians: dict[str, float]) -> None:
    ours = medians.pop("ours")
    peers = "; ".join(f"{name} {ms:.2f} ms, {ms / ours:.1f}×" for name, ms in medians.items())
    print(f"{work}: {ours:.2f} ms; {peers}", flush=True)


def time_step(recipe: Recipe, dataset: Dataset, device: torch.device) -> None:
    def trainer_of(make: Callable[[Recipe, Dataset], Model]) -> Trainer:
        model = make(recipe, dataset).to(device)
        return Trainer(model.members, recipe, strip_task(model, dataset), device)

    trainers = {"ours": trainer_of(new_model)}
    if trainers["ours"].mixed_precision:
        trainers["ours in float32"] = trainer_of(new_model)
        trainers["ours in float32"].mixed_precision = False
    for name, mixed in {"plain": False, "plain in bfloat16": True}.items():
        if trainers["ours"].mixed_precision or not mixed:
            plain = trainers[name] = trainer_of(plain_model)
            plain.mixed_precision = mixed
            plain.steps = dict.fromkeys(
                plain.steps, lambda *drawn, plain=plain: plain.update(*(each.to(device) for each in drawn))
            )
    work = recipe.algorithm + (
        f", ratio {recipe.unlabelled_ratio}" if recipe.algorithm != "supervised" else ""
    )
    show(
        f"step, {work}", median_ms({name: partial(each.step, 0.9) for name, each in trainers.items()}, device)
    )


def time_scoring(dataset: Dataset, strips: np.ndarray, device: torch.device) -> None:
    plain = plain_model(Recipe(), dataset).to(device).eval()

    @torch.inference_mode()
    def eager() -> None:
        plain(torch.from_numpy(strips).to(device)).cpu().numpy()

    ours = partial(InferenceModel(new_model(Recipe(), dataset), device), strips)
    show(f"scoring {len(strips)} images, host to host", median_ms({"ours": ours, "plain": eager}, device))


def agrees_with_the_cpu(dataset: Dataset, test: LabelledImages, device: torch.device) -> bool:
    recipe, strips = Recipe(steps=150), np.ascontiguousarray(augment.crop(torch.from_numpy(test.strips)))
    model, again, on_cpu = (
        fit(recipe, dataset, each, lambda share: None).model for each in (device, device, CPU)
    )
    ours, cpus, others = (
        InferenceModel(*each)(strips) for each in ((model, device), (model, CPU), (on_cpu, CPU))
    )
    apart = (torch.tensor(ours).softmax(1) - torch.tensor(cpus).softmax(1)).abs().max().item()
    accuracy, cpu_accuracy = (np.mean(logits.argmax(1) == test.classes) for logits in (ours, others))
    repeats = all(map(torch.equal, model.state_dict().values(), again.state_dict().values()))

    gradients = []
    for each, mixed in ((CPU, False), (device, False), (device, True)):
        network = copy.deepcopy(on_cpu).to(each).train().requires_grad_()
        with torch.autocast(each.type, torch.bfloat16, mixed):
            logits = network(torch.from_numpy(strips).to(each))
        nn.functional.cross_entropy(logits, torch.from_numpy(test.classes).roll(1).to(each)).backward()
        gradients.append(torch.cat([weight.grad.cpu().double().flatten() for weight in network.parameters()]))
    cosines = [torch.cosine_similarity(gradients[0], each, dim=0).item() for each in gradients[1:]]
    print(f"one model's probabilities differ from the CPU's by at most {apart:.1e}")
    print(f"its gradient's cosine with the CPU's: {cosines[0]:.6f} in float32, {cosines[1]:.4f} in bfloat16")
    print(
        f"accuracy when trained here {accuracy:.3f}, on the CPU {cpu_accuracy:.3f}; a seed repeats: {repeats}"
    )
    return (
        apart < 0.02
        and cosines[0] > 0.999
        and cosines[1] > 0.95
        and accuracy > cpu_accuracy - 0.03
        and repeats
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--ratios", type=int, nargs="+", default=(1, 7))
    options = parser.parse_args()
    device, (dataset, test) = pick_device(options.device), toy_dataset()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True  # for the plain network: ours has no use for cuDNN's convolutions
    print(f"{describe_device(device)}, one thread, torch {torch.__version__}")
    time_step(Recipe(algorithm="supervised"), dataset, device)
    for ratio in options.ratios:
        time_step(Recipe(algorithm="fixmatch", unlabelled_ratio=ratio), dataset, device)
    time_scoring(
        dataset, np.ascontiguousarray(augment.crop(torch.from_numpy(test.strips[:GPU_IMAGES]))), device
    )
    if device.type == "cuda" and not agrees_with_the_cpu(dataset, test, device):
        sys.exit("the GPU does not agree with the CPU")


if __name__ == "__main__":
    main()
