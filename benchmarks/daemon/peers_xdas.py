"""Times xdas receiving rows, band-passing them and taking their RMS. `peers.py` runs it in xdas's Python.

    peers_xdas.py ENDPOINT MESSAGES_PER_FORM SECTIONS_AS_JSON

The script prints the CPU seconds per message for each ordinary way of writing the filter. The script uses one
thread, because xdas then takes the least CPU time.
"""

import json
import sys
import time

import numpy as np
import xdas.signal
from xdas.atoms import SOSFilter
from xdas.io.asn import ZMQSubscriber

WARM_UP_MESSAGES = 5


def as_atom(sections):
    """Return a band-pass filter written with xdas's stateful processing block, which it calls an atom."""
    atom = SOSFilter(sections, "time", parallel=1)
    return lambda chunk: atom(chunk, chunk_dim="time")


def as_function(sections):
    """Return a band-pass filter written with xdas's `sosfilt`, which carries its state by hand."""
    state = None

    def band_pass(chunk):
        nonlocal state
        if state is None:
            state = np.zeros((len(sections), 2, chunk.shape[1]), sections.dtype)
        filtered, state = xdas.signal.sosfilt(sections, chunk, "time", zi=state, parallel=1)
        return filtered

    return band_pass


def main() -> None:
    endpoint = sys.argv[1]
    messages = int(sys.argv[2])
    sections = np.array(json.loads(sys.argv[3]))
    forms = {
        "atom, float64": as_atom(sections),
        "function, float32": as_function(sections.astype(np.float32)),
    }
    costs = {}
    with ZMQSubscriber(endpoint, timeout=60) as subscriber:
        for name, band_pass in forms.items():
            for message in range(messages):
                if message == WARM_UP_MESSAGES:
                    began = time.process_time()
                filtered = band_pass(next(subscriber)).values
                np.sqrt(np.einsum("tc,tc->c", filtered, filtered) / len(filtered))
            costs[name] = (time.process_time() - began) / (messages - WARM_UP_MESSAGES)
    print(json.dumps(costs))


if __name__ == "__main__":
    main()
