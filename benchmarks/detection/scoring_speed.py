"""Times the network on one train's images, beside stock VGG-16 on the same images enlarged to 32 × 32.

    python -m benchmarks.detection.scoring_speed [--images 300] [--channels 18] [--repeats 5]

Weights and images are random, which does not change the work. The CPU's caches are emptied before each
call, since trains come minutes apart. Each network runs on one thread. Enlarging the images is not counted
against the stock network.
"""

import argparse
import statistics
import time

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.classifier.device import describe_device
from models.classifier.networks.vgg import IMAGE_SHAPE, STAGE_WIDTHS, Vgg16
from models.classifier.networks.vgg_folded import fold

CLASSES = 7
EVICTION_BYTES = 512 << 20  # more than a CPU's caches hold


def stock_vgg16(channels: int) -> nn.Module:
    """Build the standard VGG-16 (Simonyan and Zisserman's configuration D), with its 7 × 7 adaptive pool."""
    layers: list[nn.Module] = []
    for widths in STAGE_WIDTHS:
        for width in widths:
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)]
            channels = width
        layers.append(nn.MaxPool2d(2))
    layers += [nn.AdaptiveAvgPool2d(7), nn.Flatten()]
    for inputs in (channels * 7 * 7, 4096):
        layers += [nn.Linear(inputs, 4096), nn.ReLU(inplace=True), nn.Dropout()]
    return nn.Sequential(*layers, nn.Linear(4096, CLASSES))


def median_ms(entrants: dict[str, tuple[nn.Module, Tensor]], repeats: int) -> dict[str, list[float]]:
    """Return each network's median CPU and wall time, running the networks in turn after one warm-up."""
    eviction = torch.zeros(EVICTION_BYTES, dtype=torch.uint8)
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in entrants}
    for _ in range(1 + repeats):
        for name, (network, images) in entrants.items():
            eviction += 1
            cpu_s, wall_s = time.thread_time(), time.perf_counter()
            network(images)
            times[name].append((time.thread_time() - cpu_s, time.perf_counter() - wall_s))
    return {
        name: [1e3 * statistics.median(clock) for clock in zip(*turns[1:], strict=True)]
        for name, turns in times.items()
    }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description="Time the fast path beside stock VGG-16.")
    parser.add_argument("--images", type=int, default=300)
    parser.add_argument("--channels", type=int, default=18)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)

    images = torch.randn(options.images, options.channels, *IMAGE_SHAPE)
    plain = Vgg16(options.channels, CLASSES)
    for _ in range(30):  # settle batch norm's statistics, so that folding has something to get wrong
        plain(torch.randn(64, *images.shape[1:]))
    folded = fold(plain.eval())
    stock = stock_vgg16(options.channels).eval()
    entrants = {
        "stock VGG-16, 32 × 32": (stock, F.interpolate(images, (32, 32), mode="bilinear")),
        "Vgg16, 5 × 6": (plain, images),
        "Vgg16 folded, 5 × 6": (folded, images),
    }
    medians = median_ms(entrants, options.repeats)
    stock_cpu_ms, stock_wall_ms = next(iter(medians.values()))

    print(
        f"{options.images} images of {options.channels} channels, one thread of the "
        f"{describe_device(images.device)}, cold caches, median of {options.repeats}\n"
    )
    print(f"{'network':<24}{'CPU ms':>10}{'speed-up':>10}{'wall ms':>10}{'speed-up':>10}")
    for name, (cpu_ms, wall_ms) in medians.items():
        print(
            f"{name:<24}{cpu_ms:>10.1f}{stock_cpu_ms / cpu_ms:>9.1f}×"
            f"{wall_ms:>10.1f}{stock_wall_ms / wall_ms:>9.1f}×"
        )
    logits = plain(images)
    difference = (folded(images) - logits).abs().max()
    print(f"\nFolding changes a logit by at most {difference:.1e}; logits reach {logits.abs().max():.2f}.")


if __name__ == "__main__":
    main()
