"""Every number that tunes the tracker, grouped by stage, with its unit and its reason.

`Tracker` takes a `TrackerParameters` and hands it to each stage. To try another value, pass for example
`TrackerParameters(search=SearchParameters(fastest_kmh=600))`. The package's docstring defines the words
used here. A `share` lies between 0 and 1, and a `ratio` is one quantity divided by another of its unit.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class NoiseFloorParameters:
    """How each channel's noise floor, its level with no vehicle near, is estimated."""

    block_s: float = 1.0
    """Levels are averaged over blocks this long, so that one quiet frame cannot set the floor."""
    interval_s: float = 20.0
    """The quietest block of each interval this long is kept, since most trains pass in less time."""
    kept_intervals: int = 15
    """The floor is taken from this many intervals (five minutes), so that it follows slow changes."""
    quantile_share: float = 0.25
    """The floor is this quantile of the kept intervals, so that traffic in most of them cannot raise it."""
    max_above_quietest_db: float = 3.0
    """The floor is at most this far above the current interval's quietest block, so that it falls quickly."""
    warm_up_intervals: int = 4
    """Until this many intervals are kept, the floor follows the quietest block down with no allowance."""


@dataclass(frozen=True)
class WaterfallParameters:
    """How much of the fibre's past is kept, and what counts as loud in it."""

    history_s: float = 180.0
    """Frames are kept this long, because a 600 m train at 20 km/h needs nearly that to clear a window."""
    loud_db: float = 10.0
    """A cell or a line this far above the noise floor may be a vehicle; anything fainter is not examined."""
    start_up_s: float = 60.0
    """For this long after the data begins, a cell may have heard only a train, so its floor is capped."""
    start_up_quiet_share: float = 0.2
    """At start-up, this quantile of all cells' floors represents the fibre that has no train on it."""
    start_up_margin_db: float = 6.0
    """At start-up, a cell's floor is capped this far above the quiet fibre's, to allow for uneven noise."""


@dataclass(frozen=True)
class SearchParameters:
    """How each window of the waterfall is searched for the lines that vehicles draw."""

    window_m: float = 250.0
    """A window is this long: enough to measure a speed, yet short enough for a braking train to be a line."""
    min_window_cells: int = 20
    """Where channels are far apart, a window is lengthened to hold this many cells, to give enough picks."""
    slowest_kmh: float = 14.0
    """The slowest speed tried leaves a margin below the 20 km/h that the tracker must handle."""
    fastest_kmh: float = 460.0
    """The fastest speed tried leaves a margin above the 400 km/h that the tracker must handle."""
    trial_speeds: int = 24
    """The coarse search tries this many speeds each way, about 16% apart. Each one costs CPU time."""
    fine_speed_ratio: float = 1.12
    """The fine search goes this far either side of the best coarse speed, to cover the step to the next."""
    fine_trial_speeds: int = 7
    """The fine search tries this many speeds, about 4% apart. Fitting the picks then gives the exact one."""
    min_loud_cells: int = 3
    """A window is searched only if this many of its cells have been loud, so that quiet fibre is cheap."""
    max_lines: int = 10
    """One search takes at most this many lines from a window, loudest first, which bounds its cost."""
    min_visible_share: float = 0.5
    """A line's level is averaged over at least this share of the cells, so that a few cannot decide it."""
    hidden_penalty_db: float = 8.0
    """A line loses up to this much as more of it is hidden, since a short part is more easily loud."""
    smoothing_m: float = 5.0
    """Levels are averaged over this much travel before ends are picked, so that noise makes no false end."""
    mask_margin_m: float = 30.0
    """This much ahead of and behind a vehicle is masked, so that its spreading vibration starts no line."""
    precise_mask_margin_m: float = 60.0
    """Around a precise segment the masked margin is this wide instead, as the vehicle is certainly there."""
    max_noise_mask_s: float = 1.5
    """A loud line that is no vehicle masks at most this long either side, so that it cannot hide a train."""
    imprecise_wait_s: float = 15.0
    """An imprecise line stays provisional this long, in case a louder vehicle turns out to explain it."""
    lead_s: float = 5.0
    """A search looks back this long before the first loud frame, so that it sees the level rise."""
    max_look_back_s: float = 60.0
    """To bound its cost, a search looks back at most this long, unless a vehicle is still in the window."""


@dataclass(frozen=True)
class ProfileParameters:
    """How a vehicle's level and length are measured on the mean level across its line."""

    edge_db: float = 6.0
    """A vehicle's head and tail are where its level has fallen this much, which is to half the amplitude."""
    longest_vehicle_m: float = 900.0
    """A profile reaches this far either side of the line, so that it holds both ends of a long train."""
    min_visible_share: float = 0.125
    """A point of the profile needs this share of the cells unmasked, since a mean of fewer is too noisy."""
    max_dip_m: float = 12.0
    """A dip in level shorter than this lies between two bogies, and is not the end of the train."""
    max_peak_db: float = 13.0
    """A locomotive or a flat wheel may be this much louder than the rest of its train."""
    min_plateau_share: float = 0.5
    """The even part of a train's pulse (its plateau) is at least this share of the peak's level in dB, so
    that background noise is not taken for part of the train.
    """
    min_plateau_m: float = 120.0
    """A plateau beside a peak is taken for the train's level only if this long, which no road vehicle is."""
    max_plateau_spread_db: float = 3.5
    """A plateau's quartiles lie within this much of each other. A wider spread is a slope, not a train."""
    fall_distance_m: float = 25.0
    """The fall in level is measured this far beyond each end, where a vehicle's vibration has faded."""
    min_fall_db: float = 9.0
    """Beyond at least one end a vehicle's level falls this much. A distant source fades more slowly."""


@dataclass(frozen=True)
class SegmentParameters:
    """How heads and tails are picked in one window, and when the picks amount to a vehicle."""

    min_picks: int = 6
    """A segment needs this many picks, since fewer can fall on a line by chance."""
    min_window_share: float = 0.25
    """A segment also needs picks in this share of the window's cells, so that a local source makes none."""
    pulse_core_share: float = 0.3
    """A pulse's level is averaged this share of its length either side of its middle, clear of its ends."""
    min_pulse_above_edge_db: float = 1.0
    """A pulse must exceed `edge_db` by this much, so that its ends are above the noise floor."""
    min_beside_oncoming_m: float = 100.0
    """A pulse that runs into an oncoming vehicle must be this long, or it may be that one's vibration."""
    max_cut_off_deficit_db: float = 9.0
    """A pulse with a hidden end gives no pick if it is this much fainter than the vehicle, since it may be
    only the vibration that spreads ahead of or behind the vehicle.
    """
    pick_tolerance_m: float = 15.0
    """A pick further than this from a line does not support it, so that stray picks cannot bend the line."""
    precise_weight_share: float = 0.87
    """A segment is precise when its picks' mean weight is this high, which is within about 5 m of a line."""
    slowness_leeway_ratio: float = 1.3
    """The lines of heads and tails may drift this many pulse lengths from the slant stack's rougher line."""
    slowness_error_share: float = 0.1
    """The lines of heads and tails may also differ this much in slowness, for the slant stack's own error."""
    max_braking_ratio: float = 2.5
    """Head and tail may pass one place at speeds this many times apart, which allows for hard braking."""
    max_short_vehicle_m: float = 100.0
    """The slant stack alone can time a vehicle up to this long. A longer one holds lines of many speeds."""
    loud_cell_ratio: float = 3.0
    """A cell counts as having heard a short vehicle if its level in dB is at least the vehicle's divided by
    this. The ratio is generous because the cable's coupling to the ground varies from cell to cell.
    """
    min_loud_share: float = 0.6
    """Without picks, this share of the cells must have heard a short vehicle, to show that it travelled."""
    min_span_m: float = 70.0
    """A segment's picks must span this much track, which is more than one stationary source shakes."""
    min_span_share: float = 0.6
    """On a very short fibre, a segment's picks need span only this share of the window."""
    min_picked_share: float = 0.5
    """This share of the cells within a segment must have picks, so that two stray clusters make none."""


@dataclass(frozen=True)
class LinkingParameters:
    """When two segments belong to one vehicle."""

    max_unseen_m: float = 1000.0
    """A train is followed across a deaf stretch or a crossing this long, so that it stays one passage."""
    max_slack_m: float = 300.0
    """This much of an unseen stretch may be a slack loop, which a train passes in no time."""
    max_pick_distance_m: float = 30.0
    """A place further than this from every pick was not seen to be under the train, and is not scanned."""
    compared_picks: int = 11
    """Two trajectories are compared at this many of their closest picks, enough to outvote a few bad ones."""
    tolerance_m: float = 25.0
    """A vehicle may be this far from where it was expected, to allow for the error of the picks."""
    drift_share: float = 0.15
    """The tolerance grows by this share of the unseen stretch, since the speed may have changed there."""
    max_pace_ratio: float = 2.5
    """Segments whose speeds are more than this many times apart are different vehicles, even with braking."""
    max_length_ratio: float = 3.0
    """Segments whose lengths are more than this many times apart are different vehicles."""
    level_difference_db: float = 10.0
    """Among vehicles that fit a segment, this difference in level counts as much as a full tolerance."""
    imprecise_tolerance_m: float = 15.0
    """An imprecise pick this far from its precise neighbours is dropped, as an artefact of a crossing."""


@dataclass(frozen=True)
class SpeedParameters:
    """How a vehicle's speed is measured on its trajectory."""

    recent_picks: int = 80
    """The current speed is taken over this many picks (400 m), enough to outvote a slack loop."""
    usual_pace_share: float = 0.75
    """The usual pace is this quantile of the local paces, since slack may have shortened over half of them.
    """
    min_pace_ratio: float = 0.6
    """A local pace below this fraction of the usual pace is put down to slack, and left out of the speed."""
    fit_m: float = 250.0
    """The mean speed is fitted in stretches about this long, so that it follows a train that brakes."""
    max_length_error_m: float = 12.0
    """A pulse this much longer or shorter than its neighbours is left out: one end may be another train's."""
    max_step_m: float = 37.5
    """A fitted stretch ends where picks are this far apart, since a slack loop may lie between them."""
    max_step_ratio: float = 2.5
    """Where channels are far apart, a fitted stretch ends only at this many times the picks' usual step."""


@dataclass(frozen=True)
class SlackParameters:
    """How slack loops, which are coils of spare fibre that a train passes in no time, are found."""

    test_m: float = 25.0
    """The local pace is measured this far either side of a cell. A shorter loop is lost in pick errors."""
    max_pace_ratio: float = 0.4
    """Fibre that a train passes in less than this fraction of the usual time is slack, and is not scanned."""
    suspect_pace_ratio: float = 0.7
    """A loop is sought wherever a train passes fibre in less than this fraction of the usual time. The limit
    is looser than `max_pace_ratio`, because a loop too faint for picks only halves the time beside it.
    """
    side_picks: int = 20
    """A line is fitted to this many picks on each side of a loop, and their offset is the loop's length."""
    max_misfit_m: float = 6.0
    """One pick counts at most this much against a trial position of a loop, so that no outlier moves it."""
    equal_misfit_m: float = 1.0
    """Trial positions whose total misfit is within this much of the best are equally good, and averaged."""


@dataclass(frozen=True)
class TrainFilterParameters:
    """How trains are told from road traffic and local disturbances, beyond the site's `trains` settings."""

    min_travel_m: float = 350.0
    """A vehicle followed this far is no local disturbance, and can be reported while it is on the fibre."""
    min_precise_travel_m: float = 180.0
    """With both ends precise this much travel is enough, as when a crossing hides most of a short fibre."""
    min_fibre_share: float = 0.65
    """Travel over this share of all cells is also enough, since a fibre may be shorter than those limits."""
    max_road_kmh: float = 110.0
    """A precise vehicle at this speed or above is not road traffic, so it needs only `trains.min_level_db`.
    """
    road_extra_db: float = 9.0
    """A vehicle that is imprecise, or slow and followed only briefly, may be road traffic. It must exceed the
    site's `trains.min_level_db` by at least this much.
    """
    shortest_extra_db: float = 15.0
    """A slow or imprecise vehicle of just the site's `trains.min_length_m` must exceed `trains.min_level_db`
    by this much, since a faint bus can look that long.
    """
    relief_per_tenfold_length_db: float = 30.0
    """The extra level required falls this much for each tenfold in length, as a long vehicle is no bus."""
    followed_far_relief_db: float = 5.0
    """The extra level required falls this much for a precise vehicle that was followed for `min_travel_m`,
    because its length is better known.
    """


@dataclass(frozen=True)
class ScanParameters:
    """Which part of a train's pulse is measured for its scan, and when a channel is masked."""

    trim_share: float = 0.15
    """This share of the pulse is left out at each end, where the level is still rising or falling."""
    background_from_m: float = 100.0
    """A channel's background is measured from when the train is this far away, so that it is recent."""
    background_to_m: float = 60.0
    """The background ends when the train is this far away, before its vibration reaches the channel."""
    min_contrast_db: float = 6.0
    """A channel that rises less than this above its background is masked: it is deaf, noisy or disturbed."""
    min_lead_over_vehicle_db: float = 6.0
    """A train must be this much louder than a road vehicle beside it, or the scan is masked there."""
    clearance_m: float = 30.0
    """Another vehicle within this distance adds its own vibration, and so counts as being at the place."""


@dataclass(frozen=True)
class CutParameters:
    """How a cut fibre is recognised from its noise."""

    recent_s: int = 7
    """The start of a changed stretch is sought once a second, and remembered this long to bridge a miss."""
    agreeing_s: int = 4
    """The changed stretch must start at one cell in this many recent seconds, which no train does."""
    reference_age_s: int = 20
    """Levels are compared with the noise floor of this long ago, because the floor soon follows a cut."""
    fall_db: float = 3.0
    """Cells that fall this far below their floor may have lost their light. Noise alone moves them less."""
    rise_db: float = 6.0
    """Cells that rise this far above their floor may be giving random phase, as unlit fibre can."""
    max_unevenness_db: float = 2.5
    """Random phase is equally loud in all cells to within this much, which a train or machine is not."""
    min_changed_share: float = 0.85
    """This share of the cells beyond a cut must have changed, which leaves room for a few odd ones."""
    unchanged_weight_ratio: int = 2
    """In placing a cut, an unchanged cell outweighs this many changed ones, so that strays do not move it."""
    min_dead_cells: int = 4
    """This many cells with no signal make a cut, since fewer may be bad channels."""
    min_changed_cells: int = 12
    """This many cells with a changed level make a cut, since that is weaker evidence than no signal."""
    usual_level_percent: float = 30.0
    """This percentile of the cells before a cut is the fibre's usual level, even with a train on part."""


@dataclass(frozen=True)
class TimingParameters:
    """How often the tracker searches, and how long it waits for a train."""

    max_gap_s: float = 5.0
    """A longer gap in the stream ends every passage, since a train could not be recognised after it."""
    step_s: float = 0.5
    """While a train is about to leave the fibre, windows are searched this often, to report it promptly."""
    idle_steps: int = 6
    """At other times windows are searched once in this many steps, which saves CPU time."""
    overdue_s: float = 0.5
    """A train lost short of the fibre's end is awaited this long past its due time, in case it slowed."""
    max_awaited_difference_db: float = 8.0
    """An imprecise segment ahead of a train is awaited only if this close in level, as it may be a car."""
    remembered_s: float = 120.0
    """A vehicle is remembered this long after it leaves, so that its late segments make no second train."""


@dataclass(frozen=True)
class TrackerParameters:
    """The tuning of every stage of the tracker. The defaults suit every site without change."""

    noise_floor: NoiseFloorParameters = NoiseFloorParameters()
    waterfall: WaterfallParameters = WaterfallParameters()
    search: SearchParameters = SearchParameters()
    profile: ProfileParameters = ProfileParameters()
    segment: SegmentParameters = SegmentParameters()
    linking: LinkingParameters = LinkingParameters()
    speed: SpeedParameters = SpeedParameters()
    slack: SlackParameters = SlackParameters()
    train_filter: TrainFilterParameters = TrainFilterParameters()
    scan: ScanParameters = ScanParameters()
    cut: CutParameters = CutParameters()
    timing: TimingParameters = TimingParameters()


DEFAULT_PARAMETERS = TrackerParameters()
