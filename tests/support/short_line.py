"""A short simulated line, replayed into a site as scans."""

from simulator.line import make_line
from simulator.scans import simulate_scans
from simulator.traffic import timetable

START, DAY_S = 1_700_006_400.0, 86_400
LINE = make_line(3, length_m=1400, channels=700, features=(), slack=False, bad_channels=False)


def replay_day(cli, site_file, day, line=LINE, per_day=54, up_to_m=float("inf"), days=1):
    scans = simulate_scans(line, timetable(3, START + day * DAY_S, days, per_day), bands=1)
    kept = scans.chainage_m < up_to_m
    path = site_file.with_name(f"{day}.npz")
    type(scans)(scans.amplitude[:, kept], scans.chainage_m[kept], scans.time, scans.direction).write(path)
    assert cli("replay", "-c", site_file, path).status == 0
