"""Times Slabwatch's VGG-16, which uses Winograd's fast convolution, against the same network built from
torch's own convolutions.

    python -m benchmarks.training.winograd [--repeats 25]

The figures are medians of CPU time on one thread, with the networks taking turns. Scoring is in float32, and
gradients are in bfloat16 where the CPU has it, as in training. The torch networks have the same savings as
Slabwatch's: they leave out the kernel weights that only ever multiply padding, and have batch norm folded
into their weights for scoring. Weights and images are random, since their values do not affect the time
taken.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from models.classifier.device import describe_device, has_bfloat16
from models.classifier.networks.layers import IMAGE_SHAPE, convolution, dense, halved, pooling
from models.classifier.networks.vgg import HEAD_WIDTH, STAGE_WIDTHS, Vgg16
from models.classifier.networks.vgg_folded import fold

CHANNELS, CLASSES = 18, 7
SCORED_IMAGES, TRAINED_IMAGES = (200, 512), 128
LAYOUTS = {"Conv2d": torch.contiguous_format, "Conv2d, channels last": torch.channels_last}


def conv2d_vgg16(folded: bool) -> nn.Module:
    """VGG-16 for images of 5 × 6, built from `nn.Conv2d`."""
    network, shape, channels = nn.Sequential(), IMAGE_SHAPE, CHANNELS
    for widths in STAGE_WIDTHS:
        for width in widths:
            layer = convolution(shape, channels, width, (3, 3), activation=partial(nn.ReLU, inplace=True))
            if folded:
                conv, norm, relu = layer.eval()
                layer = nn.Sequential(fuse_conv_bn_eval(conv, norm), relu)
            network.append(layer)
            channels = width
        if shape != (1, 1):
            network.append(pooling())
            shape = halved(shape)
    return network.append(dense(channels, HEAD_WIDTH, HEAD_WIDTH, CLASSES))


@torch.no_grad()
def score(network: nn.Module, images: Tensor) -> None:
    network(images)


def find_gradients(network: nn.Module, images: Tensor) -> None:
    network.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, has_bfloat16(images.device)):
        logits = network(images)
    logits.float().square().mean().backward()


def compare(work: Callable[[nn.Module, Tensor], None], count: int, repeats: int) -> str:
    """Return a line of text with each network's time for `work` on `count` images. The first run of each
    network is a warm-up.
    """
    images, folded = torch.randn(count, CHANNELS, *IMAGE_SHAPE), work is score
    ours = Vgg16(CHANNELS, CLASSES)
    entrants = {"Winograd": (fold(ours) if folded else ours, images)}
    for name, layout in LAYOUTS.items():
        entrants[name] = conv2d_vgg16(folded).to(memory_format=layout), images.to(memory_format=layout)
    times_ms: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(1 + repeats):
        for name, arguments in entrants.items():
            start_s = time.thread_time()
            work(*arguments)
            times_ms[name].append(1e3 * (time.thread_time() - start_s))
    medians = {name: statistics.median(turns[1:]) for name, turns in times_ms.items()}
    return "; ".join(f"{name} {ms:.0f} ms ({ms / medians['Winograd']:.1f}×)" for name, ms in medians.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=25)
    repeats = parser.parse_args().repeats
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    print(f"{describe_device(torch.device('cpu'))}, one thread, median of {repeats}")
    for count in SCORED_IMAGES:
        print(f"scoring {count} images:", compare(score, count, repeats))
    print(f"gradients of {TRAINED_IMAGES} images:", compare(find_gradients, TRAINED_IMAGES, repeats))


if __name__ == "__main__":
    main()
