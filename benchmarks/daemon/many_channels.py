"""Checks that the daemon keeps up with very many channels, from a publisher that drops unread rows.

    python -m benchmarks.daemon.many_channels [--channels 90000] [--seconds 120] [--site FOLDER]

The simulator cannot make so many channels in real time on one core, so this benchmark repeats a stretch of
white noise instead. The noise is made 30 dB louder under one train and 24 dB under another. With `--site`,
the earlier scans that the model needs have the same level everywhere, as white noise does.
"""

import argparse
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.daemon.borrowed_model import HELP, images_scored, site_with_model
from benchmarks.robustness.outcome import report_and_exit
from ingest.envelope.bands import BANDS_HZ
from simulator.scans import Scans
from simulator.traffic import Train
from slabwatch.site.config import load_site
from slabwatch.store.database import Store
from tests.support.processes import Daemon, wait_for
from tests.support.wire import ROW_NS, START_NS, Interrogator, header

ROWS_PER_MESSAGE = 100
NOISE_MESSAGES = 23
"""The noise repeats after this many messages."""
SPACING_M = 0.17
QUEUE_MESSAGES = 20
MESSAGE_S = ROWS_PER_MESSAGE * ROW_NS / 1e9
TRAIN_M = 200
SPEED_MS = 80
ENTER_S = 10
GAIN = 32
"""The factor by which the louder train multiplies the noise."""


def publish(interrogator: Interrogator, channels: int, messages: int) -> float:
    """Send the messages in real time, and return the most seconds by which any of them was late."""
    noise = np.random.default_rng(0).integers(
        -100, 100, (NOISE_MESSAGES, ROWS_PER_MESSAGE, channels), np.int16
    )
    began = time.monotonic()
    late_s = 0.0
    for number in range(messages):
        message = np.empty(8 + 2 * ROWS_PER_MESSAGE * channels, np.uint8)
        message[:8].view("<u8")[0] = START_NS + number * ROWS_PER_MESSAGE * ROW_NS
        samples = message[8:].view("<i2").reshape(ROWS_PER_MESSAGE, channels)
        samples[:] = noise[number % NOISE_MESSAGES]
        head_m = SPEED_MS * (number * MESSAGE_S - ENTER_S)
        under = slice(*(max(0, round(at_m / SPACING_M)) for at_m in (head_m - TRAIN_M, head_m)))
        samples[:, under] *= GAIN
        samples[:, ::-1][:, under] *= GAIN // 2
        early_s = began + (number + 1) * MESSAGE_S - time.monotonic()
        late_s = max(late_s, -early_s)
        time.sleep(max(0, early_s))
        interrogator.send(message)
    return late_s


def even_scans(length_m: float, trains: list[Train]) -> Scans:
    """Return scans with the same level at every place, like those that the white noise gives."""
    chainage_m = np.arange(length_m)
    time = np.array([train.enter_time for train in trains])
    scatter = np.random.default_rng(0).normal(1, 0.03, (len(trains), len(chainage_m), len(BANDS_HZ)))
    amplitude = np.float32(scatter * np.sqrt(np.ptp(BANDS_HZ, axis=1)))
    return Scans(amplitude, chainage_m, time, np.array([train.direction for train in trains]))


def main() -> None:
    parser = argparse.ArgumentParser(description="Feed the daemon very many channels in real time.")
    parser.add_argument("--channels", type=int, default=90_000)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--site", type=Path, help=HELP)
    options = parser.parse_args()
    messages = round(options.seconds / MESSAGE_S)
    welcome = header(options.channels, ROWS_PER_MESSAGE, dx=SPACING_M)
    with tempfile.TemporaryDirectory() as name:
        history = partial(even_scans, options.channels * SPACING_M)
        config = site_with_model(Path(name), options.site, START_NS / 1e9, history)
        with Daemon(config) as daemon, Interrogator(daemon.endpoint, welcome, QUEUE_MESSAGES) as interrogator:
            wait_for(interrogator.subscribed)
            process = psutil.Process(daemon.process.pid)
            before_s = sum(process.cpu_times()[:2])
            late_s = publish(interrogator, options.channels, messages)
            with suppress(TimeoutError):
                wait_for(lambda: daemon.metrics()["rows_received_total"] == messages * ROWS_PER_MESSAGE, 3)
            cost = (sum(process.cpu_times()[:2]) - before_s) / options.seconds
            metrics = daemon.metrics()
        with Store(load_site(config).state_dir) as store:
            scored_images = images_scored(store)
    missing = messages * ROWS_PER_MESSAGE - metrics["rows_received_total"]
    print(
        f"{options.channels:,} channels for {options.seconds} s: {cost:.3f} CPU s per second of data,"
        f" {metrics['process_resident_memory_bytes'] / 1e6:,.0f} MB, {metrics['scans_total']:.0f} scans,"
        f" {scored_images:,} images; {missing:,.0f} of {messages * ROWS_PER_MESSAGE:,} rows lost;"
        f" the publisher at worst {late_s:.2f} s late."
    )
    report_and_exit(
        {
            "the publisher kept to real time": late_s < 1,
            "no row or frame was lost": not missing and not metrics["frames_dropped_total"],
        }
    )


if __name__ == "__main__":
    main()
