"""xdas receiving, band-passing and taking the RMS. `cpu_cost.py` runs it in xdas's own interpreter.

    peers_xdas.py ENDPOINT MESSAGES_A_FORM SECTIONS_AS_JSON

Prints the CPU seconds a message of each ordinary way to write it, on one thread, which costs it least.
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
    atom = SOSFilter(sections, "time", parallel=1)
    return lambda chunk: atom(chunk, chunk_dim="time")


def as_function(sections):
    state = None

    def band_pass(chunk):
        nonlocal state
        if state is None:
            state = np.zeros((len(sections), 2, chunk.shape[1]), sections.dtype)
        filtered, state = xdas.signal.sosfilt(sections, chunk, "time", zi=state, parallel=1)
        return filtered

    return band_pass


def main() -> None:
    endpoint, messages, sections = sys.argv[1], int(sys.argv[2]), np.array(json.loads(sys.argv[3]))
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
