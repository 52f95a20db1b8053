"""Times many sites sending their alerts to one Redis, and checks that a consumer group handles them all.

    python -m benchmarks.robustness.fleet [--sites 20] [--alerts 1000]

One member of the group is killed while it handles an event. The sites and the consumers are run by
`tests/support/fleet.py`.
"""

import argparse

from benchmarks.robustness.outcome import report_and_exit
from tests.support.fleet import run_fleet


def main() -> None:
    parser = argparse.ArgumentParser(description="Send many sites' alerts to one Redis and its consumers.")
    parser.add_argument("--sites", type=int, default=20)
    parser.add_argument("--alerts", type=int, default=1000, help="how many alerts wait at each site")
    options = parser.parse_args()
    result = run_fleet(options.sites, options.alerts)
    print(result.summary)
    report_and_exit(result.requirements)


if __name__ == "__main__":
    main()
