"""Every number that tunes the tracker, grouped by stage, with its unit and its reason.

`Tracker` takes a `TrackerParameters` and hands it to each stage. To try another value, pass for example
`TrackerParameters(search=SearchParameters(fastest_kmh=600))`. The docstring of `ingest.tracking` defines the
tracker's terms, such as cell, pick and segment. A parameter whose name ends in `share` lies between 0 and 1,
and one that ends in `ratio` is a quantity divided by another of the same unit.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class NoiseFloorParameters:
    """How each channel's noise floor, its level with no vehicle near, is estimated."""

    block_s: float = 1.0
    """Levels are averaged over blocks this long, so that one quiet frame cannot set the noise floor."""
    interval_s: float = 20.0
    """The noise floor is estimated from the quietest moment in each interval of this length, since most
    trains pass in less time.
    """
    kept_intervals: int = 15
    """The noise floor is taken from this many intervals (five minutes), so that it follows slow changes."""
    quantile_share: float = 0.25
    """The noise floor is this quantile of the recent intervals' quietest levels, so that traffic in most
    intervals cannot raise it.
    """
    max_above_quietest_db: float = 3.0
    """The noise floor is kept at most this far above the quietest level of the current interval, so that it
    falls quickly when the noise does.
    """
    warm_up_intervals: int = 4
    """For this many intervals after the data begins, the noise floor may not be at all above the current
    interval's quietest level.
    """


@dataclass(frozen=True)
class WaterfallParameters:
    """How much of the fibre's past is kept, and what counts as loud in it."""

    history_s: float = 180.0
    """Frames are kept this long, because a 600 m train at 20 km/h needs nearly that to clear a window."""
    loud_db: float = 10.0
    """A place or a path whose level is this far above the noise floor may hold a vehicle; anything fainter is
    not examined.
    """
    start_up_s: float = 60.0
    """For this long after the data begins, a cell's noise floor is capped, because a train may have been over
    the cell the whole time.
    """
    start_up_quiet_share: float = 0.2
    """At start-up, this quantile of all cells' noise floors is taken as the level of fibre that has no train
    on it.
    """
    start_up_margin_db: float = 6.0
    """At start-up, a cell's noise floor is capped this far above that of the fibre with no train on it, to
    allow for uneven noise.
    """


@dataclass(frozen=True)
class SearchParameters:
    """How each window of the waterfall is searched for the lines that vehicles draw."""

    window_m: float = 250.0
    """The fibre is searched in windows of this length: enough to measure a speed, yet short enough that a
    braking train's speed is nearly constant.
    """
    min_window_cells: int = 20
    """Where channels are far apart, a search window is lengthened to hold this many cells, so that a vehicle
    is timed at enough places.
    """
    slowest_kmh: float = 14.0
    """The slowest speed tried leaves a margin below the 20 km/h that the tracker must handle."""
    fastest_kmh: float = 460.0
    """The fastest speed tried leaves a margin above the 400 km/h that the tracker must handle."""
    trial_speeds: int = 24
    """The coarse search tries this many speeds each way, about 16% apart. More trial speeds would cost more
    CPU time.
    """
    fine_speed_ratio: float = 1.12
    """The fine search tries speeds up to this factor above and below the best coarse speed, to cover the step
    to the next coarse speed.
    """
    fine_trial_speeds: int = 7
    """The fine search tries this many speeds, about 4% apart. The exact speed comes later, from the times at
    which the vehicle passed each cell.
    """
    min_loud_cells: int = 3
    """A window is searched only if this many of its cells have been loud, so that quiet fibre takes little
    CPU time.
    """
    max_lines: int = 10
    """One search examines at most this many possible vehicle paths in a window, loudest first, which bounds
    its CPU time.
    """
    min_visible_share: float = 0.5
    """The level along a possible vehicle path is averaged over at least this share of the window's cells, so
    that a few loud cells cannot decide it.
    """
    hidden_penalty_db: float = 8.0
    """A possible vehicle path is ranked up to this much quieter the more of it is hidden by other vehicles,
    since a short visible part is more easily loud by chance.
    """
    smoothing_m: float = 5.0
    """Levels are averaged over this much of a vehicle's travel before its head and tail are located, so that
    noise is not taken for either.
    """
    mask_margin_m: float = 30.0
    """This distance ahead of and behind a vehicle is hidden from further searches, so that its spreading
    vibration is not taken for another vehicle.
    """
    precise_mask_margin_m: float = 60.0
    """Around a precisely timed vehicle, this wider margin is hidden from further searches, as the vehicle is
    certainly there.
    """
    max_noise_mask_s: float = 1.5
    """A loud disturbance that is no vehicle is hidden from further searches for at most this long on either
    side, so that a train is not hidden with it.
    """
    imprecise_wait_s: float = 15.0
    """A vehicle that was timed only roughly is not accepted for this long, in case it turns out to be the
    vibration of a louder vehicle.
    """
    lead_s: float = 5.0
    """A search looks back this long before the first loud frame, so that it sees the level rise."""
    max_look_back_s: float = 60.0
    """To bound its CPU time, a search for vehicles looks back at most this long, unless a vehicle is still in
    the window.
    """


@dataclass(frozen=True)
class ProfileParameters:
    """How a vehicle's level and length are measured from the rise and fall of the vibration, averaged along
    its path.
    """

    edge_db: float = 6.0
    """A vehicle's head and tail are where its level has fallen this much, which is to half the amplitude."""
    longest_vehicle_m: float = 900.0
    """The level is examined this far ahead of and behind a vehicle's path, so that both ends of a long train
    are included.
    """
    min_visible_share: float = 0.125
    """The mean level along a vehicle's path is used only where this share of the cells is not hidden, since a
    mean of fewer is too noisy.
    """
    max_dip_m: float = 12.0
    """A dip in level shorter than this lies between two bogies, and is not the end of the train."""
    max_peak_db: float = 13.0
    """A peak up to this much louder than the rest of a train is put down to a locomotive or a flat wheel, and
    is not taken as the train's level.
    """
    min_plateau_share: float = 0.5
    """The steady vibration under a train's cars must be at least this share of the train's peak level in dB,
    so that background noise is not taken for part of the train.
    """
    min_plateau_m: float = 120.0
    """A steady level beside a louder peak is used as the vehicle's level only if it lasts this many metres,
    which is longer than any road vehicle.
    """
    max_plateau_spread_db: float = 3.5
    """The level under a vehicle counts as steady if its quartiles lie within this much of each other. A wider
    spread means that the vibration is still building up or fading, so the peak is used as the vehicle's
    level.
    """
    fall_distance_m: float = 25.0
    """How sharply a vehicle's vibration fades is measured this far beyond its head and its tail."""
    min_fall_db: float = 9.0
    """A source counts as a vehicle only if its level falls this much just beyond its head or its tail,
    because a distant source fades more slowly.
    """


@dataclass(frozen=True)
class SegmentParameters:
    """How the passing of a vehicle's head and tail is timed (*picked*) in each cell of a window, and when
    those times amount to a vehicle's path.
    """

    min_picks: int = 6
    """A vehicle's path needs its head or tail to be timed at this many places, since fewer times can line up
    by chance.
    """
    min_window_share: float = 0.25
    """A vehicle must be timed in this share of a window's cells, so that a source that shakes only one spot
    is not taken for a vehicle.
    """
    pulse_core_share: float = 0.3
    """A vehicle's level in a cell is averaged over this share of its length on either side of its middle,
    which keeps clear of its fading ends.
    """
    min_pulse_above_edge_db: float = 1.0
    """A vehicle is timed in a cell only if its level there exceeds `edge_db` by this much, so that its head
    and tail are above the noise floor.
    """
    min_beside_oncoming_m: float = 100.0
    """Vibration that runs into an oncoming vehicle counts as a vehicle of its own only if it is this long,
    since a shorter burst may come from the oncoming one.
    """
    max_cut_off_deficit_db: float = 9.0
    """A cell in which one end of the vehicle is hidden is not used for timing if it is this much fainter than
    the vehicle, since it may hear only the vibration that spreads ahead or behind.
    """
    pick_tolerance_m: float = 15.0
    """A sighting of a vehicle's head or tail further than this from the fitted path is ignored, so that stray
    sightings cannot bend the path.
    """
    precise_weight_share: float = 0.87
    """A vehicle's path through a window counts as precise when the sightings of its head or tail have this
    mean weight in the fit, which means that they lie within about 5 m of a straight line.
    """
    slowness_leeway_ratio: float = 1.3
    """Across a window, the paths fitted to a vehicle's head and tail may depart by this many vehicle lengths
    from the rough path that the search found.
    """
    slowness_error_share: float = 0.1
    """The paths fitted to a vehicle's head and tail may differ in speed from the search's rough path by this
    further share, to allow for the search's own error.
    """
    max_braking_ratio: float = 2.5
    """Head and tail may pass one place at speeds this many times apart, which allows for hard braking."""
    max_short_vehicle_m: float = 100.0
    """For a vehicle up to this long, the search's rough speed can be used without timing its head and tail. A
    longer vehicle draws so wide a stripe on the waterfall that many speeds fit it.
    """
    loud_cell_ratio: float = 3.0
    """A cell counts as having heard a short vehicle if its level in dB is at least the vehicle's divided by
    this. A much fainter cell still counts because the cable's coupling to the ground varies from cell to
    cell.
    """
    min_loud_share: float = 0.6
    """A short vehicle whose head and tail could not be timed must have been heard in this share of the cells,
    to show that it travelled.
    """
    min_span_m: float = 70.0
    """A vehicle must be timed over this much of a window's track, which is more than one stationary source
    shakes.
    """
    min_span_share: float = 0.6
    """On a very short fibre, a vehicle need be timed over only this share of the window, instead of over
    `min_span_m`.
    """
    max_profile_length_ratio: float = 1.5
    """If a vehicle seems this many times longer in the mean level along its path than in the single cells,
    that mean includes some other shaking, and the cells' length is used.
    """
    min_picked_share: float = 0.5
    """A vehicle must be timed in this share of the cells along its path, so that two separate disturbances
    are not joined into one vehicle.
    """


@dataclass(frozen=True)
class LinkingParameters:
    """The limits within which two segments (paths through one window each) are linked as the same vehicle."""

    max_unseen_m: float = 1000.0
    """A train is followed across a deaf stretch or a crossing this long, so that it stays one passage."""
    max_slack_m: float = 300.0
    """Where a train goes unseen, up to this much of the fibre may be a slack loop, which the train passes in
    no time.
    """
    max_pick_distance_m: float = 30.0
    """A place further than this from anywhere that the train was timed is left out of its scan, since the
    train was not seen there.
    """
    compared_picks: int = 11
    """Two trajectories are compared at this many of the places where they come closest, enough to outvote a
    few bad timings.
    """
    tolerance_m: float = 25.0
    """A vehicle may reappear this far from where it was expected and still count as the same one, to allow
    for errors of timing.
    """
    drift_share: float = 0.15
    """A vehicle that went unseen may be further from its expected place by this share of the unseen stretch,
    since its speed may have changed there.
    """
    max_pace_ratio: float = 2.5
    """Two pieces of path whose speeds are more than this many times apart are different vehicles, even with
    braking.
    """
    max_length_ratio: float = 3.0
    """Two pieces of path are different vehicles if the vehicle's length in one is more than this many times
    that in the other.
    """
    level_difference_db: float = 10.0
    """When several vehicles fit a new piece of path, this difference in level counts against a vehicle as
    much as being `max_unseen_m` away.
    """
    imprecise_tolerance_m: float = 15.0
    """A roughly timed sighting of a vehicle is dropped if it is this far from the precise ones beside it,
    because a crossing train probably caused it.
    """


@dataclass(frozen=True)
class SpeedParameters:
    """How a vehicle's speed is measured on its trajectory."""

    recent_picks: int = 80
    """A vehicle's current speed is taken over this many of the latest cells in which it was timed (400 m), so
    that one slack loop cannot distort it.
    """
    usual_pace_share: float = 0.75
    """A vehicle's usual time per metre is this quantile of the values along its path. The quantile is above
    the median because slack loops may have shortened over half of the values.
    """
    min_pace_ratio: float = 0.6
    """Fibre that a train passes in less than this fraction of its usual time per metre is taken for a slack
    loop, and left out of the speed.
    """
    fit_m: float = 250.0
    """The mean speed is fitted in stretches about this long, so that it follows a train that brakes."""
    max_length_error_m: float = 12.0
    """A cell in which the train seems this much longer or shorter than in the neighbouring cells is left out
    of the speed, since one end may be another train's.
    """
    max_step_m: float = 37.5
    """The speed is fitted separately on each side of a gap this long in the train's sightings, since a slack
    loop may lie in the gap.
    """
    max_step_ratio: float = 2.5
    """Where channels are far apart, the speed's fit is split only at a gap of this many times the usual
    distance between sightings.
    """


@dataclass(frozen=True)
class SlackParameters:
    """How slack loops, which are coils of spare fibre that a train passes in no time, are found."""

    test_m: float = 25.0
    """To find slack loops, a train's time per metre is measured over this distance on either side of each
    cell. A loop shorter than this distance cannot be told from errors of timing.
    """
    max_pace_ratio: float = 0.4
    """Fibre that a train passes in less than this fraction of the usual time is slack, and is not scanned."""
    suspect_pace_ratio: float = 0.7
    """A loop is sought wherever a train passes fibre in less than this fraction of the usual time. This limit
    is looser than `max_pace_ratio`, because where a train cannot be heard inside a loop, the time per metre
    measured beside the loop falls only by half.
    """
    side_picks: int = 20
    """A train's path is fitted over this many cells on each side of a slack loop, and the offset between the
    two fits is the loop's length.
    """
    max_misfit_m: float = 6.0
    """When a slack loop's position is fitted, one sighting of the train adds at most this much error, so that
    an outlier cannot move the loop.
    """
    equal_misfit_m: float = 1.0
    """Trial positions of a slack loop whose total error is within this much of the best are equally good, and
    are averaged.
    """


@dataclass(frozen=True)
class TrainFilterParameters:
    """How trains are told from road traffic and local disturbances, beyond the site's `trains` settings."""

    min_travel_m: float = 350.0
    """A vehicle followed this far is no local disturbance, and can be reported while it is on the fibre."""
    min_precise_travel_m: float = 180.0
    """A vehicle whose head and tail were both timed precisely need be followed only this far to count as a
    train, as when a crossing hides most of a short fibre.
    """
    min_fibre_share: float = 0.65
    """A vehicle followed over this share of the fibre has travelled far enough to be a train, since the fibre
    may be shorter than `min_travel_m`.
    """
    max_road_kmh: float = 110.0
    """A precisely timed vehicle at this speed or above is not road traffic, so it need be no louder than
    `trains.min_level_db` to count as a train.
    """
    max_rough_length_m: float = 800.0
    """Anything longer than this is a train only if both its ends were timed precisely in most cells, since
    an earthquake that overtakes a train looks like a very long one.
    """
    slowest_wave_kmh: float = 220.0
    """A hammer blow's surface wave travels at least this fast, which only long trains do too."""
    shortest_fast_train_m: float = 90.0
    """Anything as fast as a surface wave is a train only if it shakes this much fibre at once, or if it
    travels further than `wave_reach_m`.
    """
    fastest_train_kmh: float = 430.0
    """Anything faster than this, and not followed beyond `wave_reach_m`, is a wave whatever its length."""
    wave_reach_m: float = 700.0
    """A surface wave has died away within this distance."""
    road_extra_db: float = 9.0
    """A vehicle that may be road traffic (roughly timed, or slow and followed only briefly) counts as a train
    only if it exceeds the site's `trains.min_level_db` by at least this much.
    """
    shortest_extra_db: float = 15.0
    """A slow or imprecise vehicle of just the site's `trains.min_length_m` must exceed `trains.min_level_db`
    by this much, since a faint bus can look that long.
    """
    relief_per_tenfold_length_db: float = 30.0
    """The extra loudness that a possible road vehicle needs to count as a train falls this much for each
    tenfold in its length, as a long vehicle is no bus.
    """
    followed_far_relief_db: float = 5.0
    """The extra loudness that a possible road vehicle needs to count as a train falls this much if it was
    timed precisely over `min_travel_m`, because its length is then better known.
    """


@dataclass(frozen=True)
class ScanParameters:
    """Which part of a train's vibration is measured for its scan, and when a channel is left out of the
    scan.
    """

    trim_share: float = 0.15
    """This share of the train's length is left out of the scan at each end, where the level is still rising
    or falling.
    """
    background_from_m: float = 100.0
    """The level that a channel hears before a train (its background) is measured from when the train is this
    far away, so that it is recent.
    """
    background_to_m: float = 60.0
    """The measurement of a channel's background level ends when the train is this far away, before its
    vibration reaches the channel.
    """
    min_contrast_db: float = 6.0
    """A channel that a train lifts less than this above its background level is left out of the scan, as
    deaf, noisy or disturbed.
    """
    max_overloaded_share: float = 0.2
    """A channel is left out of the scan if it clipped, or wrapped too fast to undo, in over this share of the
    train's frames. Rarer overloads barely change its level.
    """
    slip_db: float = 16.0
    """A channel is left out of the scan if one frame's lowest band is this far above its usual level under
    the train. That is a phase slip (a sudden, lasting step) so large that it would outweigh the vibration.
    """
    min_lead_over_vehicle_db: float = 6.0
    """A train must be this much louder than a road vehicle beside it, or the scan is masked there."""
    clearance_m: float = 30.0
    """Another vehicle within this distance of a place counts as being there, because its vibration would add
    to the train's scan.
    """


@dataclass(frozen=True)
class CutParameters:
    """How a cut fibre is recognised from its noise."""

    recent_s: int = 7
    """The place where the fibre seems to be cut is estimated once a second, and each estimate is kept this
    long, so that one missed second does not hide a cut.
    """
    agreeing_s: int = 4
    """A cut is reported only if the change in level starts at the same cell in this many recent seconds,
    which a moving train cannot cause.
    """
    reference_age_s: int = 20
    """To find a cut, levels are compared with the noise floor of this long ago, because the current floor
    soon adapts to the cut.
    """
    fall_db: float = 3.0
    """Cells that fall this far below their noise floor may be beyond a cut, since ordinary noise moves them
    less.
    """
    rise_db: float = 18.0
    """Cells that rise this far above their noise floor may be beyond a cut, since some interrogators give
    loud random values for unlit fibre. Rain, which may begin at a tunnel's mouth, raises them by up to 15 dB.
    """
    min_step_db: float = 6.0
    """The cells beyond a cut must have risen this much more than those before it, or the gain has changed."""
    max_unevenness_db: float = 2.5
    """A loud stretch is taken for unlit fibre only if all its cells are equally loud to within this much,
    which is not true under a train or a machine.
    """
    min_changed_share: float = 0.85
    """A cut is reported only if this share of the cells beyond it have changed in level, which leaves room
    for a few odd ones.
    """
    unchanged_weight_ratio: int = 2
    """In placing a cut, an unchanged cell outweighs this many changed ones, so that a few stray changes
    before the cut do not move it.
    """
    min_dead_cells: int = 4
    """A cut is reported only if at least this many cells have no signal, since fewer may just be bad
    channels.
    """
    min_changed_cells: int = 12
    """Where cells have changed in level but still give a signal, this many are needed to report a cut, since
    a change is weaker evidence than no signal.
    """
    usual_level_percent: float = 30.0
    """This percentile of the cells before a cut is the fibre's usual level, even with a train on part of the
    fibre.
    """


@dataclass(frozen=True)
class FoldParameters:
    """How a fibre that folds back along the track is recognised from trains that mirror each other."""

    min_mirrored_m: float = 150.0
    """Two paths must mirror each other over this much fibre, since any two do over a few metres."""
    max_spread_m: float = 6.0
    """The quartiles of the place midway between the two paths must lie this close, as real trains' do not."""
    max_unseen_m: float = 250.0
    """Both paths must end within this distance of the fold, near which they hide each other."""
    margin_m: float = 150.0
    """A train that runs this far past a place on both sides shows that there is no fold there."""


@dataclass(frozen=True)
class TimingParameters:
    """How often the tracker searches, and how long it waits for a train."""

    max_gap_s: float = 5.0
    """A longer gap in the stream ends every passage, since a train could not be recognised after it."""
    step_s: float = 0.5
    """While a train is about to leave the fibre, windows are searched this often, to report it promptly."""
    idle_steps: int = 6
    """While no train is about to leave the fibre, windows are searched only once in this many steps of
    `step_s`, which saves CPU time.
    """
    overdue_s: float = 0.5
    """When a train is lost before the fibre's end, the tracker waits this long past the time it should have
    left, in case it slowed.
    """
    max_awaited_difference_db: float = 8.0
    """The tracker delays a train's report for a roughly timed vehicle ahead of it only if their levels are
    this close, since that vehicle may be a car and not the same train.
    """
    remembered_s: float = 120.0
    """A vehicle is remembered this long after it leaves, so that pieces of its path that are found late are
    not reported as a second train.
    """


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
    fold: FoldParameters = FoldParameters()
    timing: TimingParameters = TimingParameters()


DEFAULT_PARAMETERS = TrackerParameters()
