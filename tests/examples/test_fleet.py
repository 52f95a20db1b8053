import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from tests.support.fleet import run_fleet
from tests.support.processes import needs


def test_twenty_outboxes_reach_a_group_that_loses_a_member():
    needs("redis-server")
    # The fleet forks, which is unsafe in pytest's process because other tests have started threads in it.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
        result = fresh_process.submit(run_fleet, site_count=20, alerts=15).result()
    assert list(result.requirements.values()) == [True] * 3, result
