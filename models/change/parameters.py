"""The numbers that tune the change detector, with their units and reasons."""

from dataclasses import dataclass

Kernel = tuple[float, float, float, float]
"""A symmetric filter along the track: the weights of a place, and of those 2, 4 and 6 m from it."""


@dataclass(frozen=True)
class LibraryParameters:
    """How the library of earlier scans, from which each new scan is predicted, is kept and used."""

    recent_scans: int = 80
    """This many of the last scans, of both tracks, predict the next one.

    More scans cost time and gain little.
    """
    patterns: int = 16
    """This many of the line's recurring patterns, such as that of rain, help the recent scans to predict."""
    remembered_patterns: int = 32
    """This many patterns are remembered, so that a rare one can gather strength each time that it recurs."""
    pattern_gain: float = 10.0
    """A pattern is enlarged by this factor, and so counts like a hundred scans that show it without noise."""
    memory_trains: int = 20_000
    """The patterns are those of about this many of the last trains: a year on a line with 54 a day."""
    fine_structure_m: int = 102
    """Scans are matched after subtracting their running mean over this length, which the train causes."""
    fit_limit_db: float = 9.0
    """In matching earlier scans to a new one, each place's difference is clipped at this size."""
    least_fitted_m: int = 100
    """A scan with less usable track than this is predicted simply as the mean of its track's last scans."""
    independent_m: float = 6.0
    """Places this far apart have independent noise, which says how many samples a section is worth."""
    mode_threshold: float = 1.2
    """A pattern in the earlier scans gets half weight when it is this many times as strong as noise can be.
    """


@dataclass(frozen=True)
class LineModelParameters:
    """How a scan is split into its ordinary causes, and how much of it is learned for later predictions."""

    side_window_m: int = 101
    """The train's own level lies between two medians of this length, one on each side of the place."""
    side_offset_m: int = 58
    """The median on each side of a place is centred this far away, which keeps a defect out of both."""
    step_db: float = 2.5
    """If the medians on a place's two sides differ by more, the train's level has stepped, as at a speed
    limit.
    """
    least_established_m: int = 40
    """Until this much track has a usual level, the train's level is one figure for the whole scan."""
    outlier_sd: float = 3.0
    """A scan's prediction errors are learned only up to this many standard deviations, so a lorry leaves
    little trace.
    """
    profile_limit_db: float = 2.0
    """A train's slow variation along the track is learned only up to this size, so braking leaves little
    trace.
    """
    bridged_m: int = 8
    """A gap of up to this length, as at a bad channel, is judged by the track on both sides of it."""
    noise_trains: int = 50
    """The usual scatter of a scan about its prediction is averaged over about this many trains."""
    surprise_ratio: float = 1.3
    """A scan whose prediction error has over this many times the usual variance shows that the line changed.
    """
    most_missed_db2: float = 4.0
    """A place that was masked while the line changed gains at most this variance in its predicted level."""
    missed_weight: float = 2.0
    """Variance from changes that a masked place missed counts this many times, as it does not average away.
    """
    catch_up_trains: int = 30
    """Once a masked place is heard again, its predicted level catches up over about this many trains."""
    steady_share: float = 0.75
    """The test for gradual change needs a place to be heard this share as often as the best-heard place."""
    steady_trains: int = 500
    """How often each place is heard is averaged over about this many trains."""
    edge_m: int = 6
    """The test for gradual change skips this much track beside often-masked places, whose edges drift."""
    step_trains: int = 6
    """The edge of a long change is sought in the slowly varying level, averaged over about this many trains.
    """
    step_reach_m: int = 40
    """To find the edge of a long change, the levels this far before and after each place are compared."""
    edge_db: float = 0.7
    """A place whose two sides differ by more than this is at the edge of a long change, and is trusted less.

    The standard deviation added there grows by that of the noise for each further half of `edge_db`.
    """
    least_noise_db: float = 0.1
    """No scan is taken to be less noisy than this, even if it repeats an earlier one exactly."""


@dataclass(frozen=True)
class SurroundingsParameters:
    """How a peak's z-score is reduced where the track beside it scatters more than the whole section."""

    reach_m: int
    """The scatter beside a peak is measured over this length on each side, and the larger figure counts."""
    usual_spread: float
    """Scatter beside a peak counts only beyond this multiple of the section's, which chance often reaches."""
    guard_m: int = 4
    """This much track next to a peak is left out when the scatter around the peak is measured."""


@dataclass(frozen=True)
class ThresholdParameters:
    """How a test's threshold, a z-score, follows from the budget of false cases per km and year."""

    levels: tuple[float, float]
    """Two z-scores that healthy track often exceeds, from whose counts the threshold is extrapolated."""
    prior_rates: tuple[float, float]
    """How often per km and year the simulated line exceeds the two `levels`, as assumed for a new site."""
    least: float
    """The threshold is never lower than this, however quiet the site."""
    most: float
    """The threshold is never higher than this, so that a noisy site does not silently miss defects."""
    same_pass_s: float
    """If one place exceeds a z-score twice within this time, only one exceedance is counted."""
    prior_km_years: float = 0.25
    """The rates assumed for a new site weigh as much as this many kilometre-years of the site's own data."""
    memory_years: float = 1.0
    """The counts from which the threshold is set fade over about this time."""
    falls: tuple[float, float] = (0.15, 0.42)
    """The bounds on how fast the log of the exceedance rate falls with the squared z-score (0.5 if Gaussian).
    """


@dataclass(frozen=True)
class SuddenParameters:
    """The test for a sudden change. Each `_extra` raises its threshold for a less likely sort of defect."""

    windows: tuple[int, ...] = (4, 6, 8, 12, 16, 24, 40)
    """Prediction errors are averaged over each of these numbers of trains, since small defects need more."""
    kernel: Kernel = (1, 0.8, 0, -0.3)
    """This filter best tells a defect of one slab from the noise, which is smooth over some 8 m."""
    spike_db: float = 1.5
    """A single 2 m cell counts only up to this far beyond its neighbours, since no defect is so narrow."""
    clip_sd: float = 4.0
    """One train counts for no more than this many standard deviations."""
    least_trains: int = 4
    """This many trains must each show the change, so that no few loud lorries can raise a case."""
    least_trains_share: float = 0.3
    """Of the `least_trains` that show a change best, the faintest must show this share of the next faintest.
    """
    showing_sd: float = 1.9
    """A train counts as showing a change if it lies this many standard deviations from the prediction."""
    one_band_extra: float = 0.7
    """The threshold is this much higher for a change in one band, since most defects show in all bands."""
    one_track_extra: float = 0.5
    """The threshold is this much higher for a change that is sought in one track's trains alone."""
    drop_extra: float = 0.5
    """The threshold is this much higher for a drop in level, since most defects make the track louder."""
    recovery_threshold: float = 4.3
    """This lower z-score is enough to show that a change has gone, since few places need that test."""
    tail_excess: float = 5.0
    """The rare errors that weather causes pass the threshold about this many times as often as the common
    errors foretell, so the threshold aims at so much less than the budget.
    """
    same_peak_m: int = 8
    """Peaks no further apart than this are one peak."""
    usual_trains: int = 50
    """The usual scatter of a scan about its prediction is averaged over about this many trains."""
    place_trains: int = 150
    """Each place's own variance is the mean over about this many trains."""
    place_prior_trains: int = 30
    """The assumption that a place is as noisy as the rest weighs as much as this many trains."""
    least_place_variance: float = 0.85
    """No place is taken to have less than this share of the section's variance."""
    steep_db: float = 6.0
    """Where the level changes this much in 2 m, the variance is doubled to allow for errors of position."""
    unsettled_spread: float = 1.35
    """Sensitivity is reported as reduced while recent prediction errors are this many times their usual size.
    """
    surroundings: SurroundingsParameters = SurroundingsParameters(reach_m=90, usual_spread=1.5)
    threshold: ThresholdParameters = ThresholdParameters((3.8, 4.5), (900, 70), 5.0, 9.0, 43_200)


@dataclass(frozen=True)
class HistoryParameters:
    """The history of mean levels in which the gradual test looks for a change."""

    daily_means: int = 40
    """This many of the last days each keep their own mean, so that the course of recent growth shows."""
    older_means: int = 22
    """This many longer means are kept of the time before, which shows the seasons and many restarts."""
    days_merged: int = 10
    """Each of the older means holds this many days."""
    day_s: float = 84_600
    """A daily mean ends with the first train after this long: 23.5 hours, so as to keep to the timetable."""
    least_trains: int = 16
    """A daily mean needs this many trains, so on a quiet line it spans more than a day."""


@dataclass(frozen=True)
class CourseFitParameters:
    """How the history of mean levels is fitted to ramps and steps."""

    fine_structure_m: int = 102
    """The running mean over this length is subtracted from each mean, since weather acts on more than a slab.
    """
    kernel: Kernel = (1, 0.8, 0, -0.3)
    """This filter along the track picks out a defect of one slab from the noise in the means."""
    spike_db: float = 0.5
    """A single 2 m cell counts only up to this far beyond its neighbours, since no defect is so narrow."""
    fold_m: int = 40
    """Each stretch of this length is fitted with the covariance of the section's other places."""
    guard_m: int = 6
    """This much track on each side of the fitted stretch is left out of the covariance too."""
    near_weight: float = 10.0
    """Track beside the fitted stretch counts this many times more, as it may share a tunnel or a viaduct."""
    near_m: float = 40.0
    """The extra weight of nearby track fades over this distance."""
    shrinkage: float = 1.5
    """This many times the noise is added to each mean's variance, which steadies the fit."""


@dataclass(frozen=True)
class SecondLookParameters:
    """The second look at a peak that falls short in the sudden test."""

    least_height: float = 4.4
    """A peak gets a second look if its z-score in the sudden test is at least this."""
    least_trains: int = 120
    """No second look is taken before this many trains, since the first scans still carry the warm-up."""
    least_m: int = 200
    """A section with less usable track than this has too few places to measure how scans vary together."""
    block_trains: int = 4
    """The recent scans are averaged in blocks of this many, which leaves fewer covariances to measure."""
    ages: tuple[int, ...] = (4, 5, 6, 8, 10, 12, 14)
    """A step is tried as having begun each of these numbers of blocks ago."""
    pattern_share: float = 0.3
    """The line's patterns are scaled by this share, to suit blocks that are less noisy than single scans."""
    threshold_relief: float = 0.65
    """The threshold is this much lower than the sudden test's, as only that test's peaks get a look."""
    least_db: float = 1.9
    """A step must be at least this large."""
    drop_extra: float = 0.7
    """The threshold is this much higher for a step down, since most defects make the track louder."""
    one_band_extra: float = 0.7
    """The threshold is this much higher for a step in a single band."""
    fit: CourseFitParameters = CourseFitParameters(fold_m=100, near_weight=0, shrinkage=0.5, spike_db=1.0)
    surroundings: SurroundingsParameters = SurroundingsParameters(reach_m=90, usual_spread=1.3)


@dataclass(frozen=True)
class GradualParameters:
    """The test for a gradual change. Each `_extra` raises its threshold, which is a z-score."""

    budget_share: float = 0.45
    """The gradual test gets this share of the budget of false cases, and the sudden test gets the rest."""
    least_days: int = 6
    """The gradual test does not run until it has this many daily means."""
    least_m: int = 200
    """A section with less usable track than this has too few places to measure how its days vary together."""
    ramp_days: tuple[int, ...] = (5, 8, 11, 15, 19, 24, 32, 45, 70, 110, 180)
    """Steady growth is tried as having begun each of these numbers of days ago."""
    fit: CourseFitParameters = CourseFitParameters()
    steep_db: float = 8.0
    """Where the level changes this much in 2 m, the variance is doubled to allow for errors of position."""
    place_ramp_days: float = 16.0
    """A place's own variance is measured by ramps shorter than this, which an old, unfound step leaves alone.
    """
    place_lag_days: int = 24
    """A day counts towards its place's variance only after this long, by when a growing defect is found."""
    place_days: int = 180
    """Each place's own variance is the mean over about this many days."""
    place_prior_days: int = 30
    """The assumption that a place is as steady as the rest weighs as much as this many days."""
    place_clip_sd: float = 4.0
    """One day counts towards its place's variance for no more than this many standard deviations."""
    least_place_variance: float = 0.8
    """No place is taken to have less than this share of the section's variance."""
    least_step_db: float = 2.2
    """A step in the means must be this large, because the weather moves some places for weeks by less."""
    least_ramp_db: tuple[float, float] = (3.2, 5.0)
    """Growth must have reached these sizes if it has taken `slow_ramp_days`, and in proportion between."""
    slow_ramp_days: tuple[float, float] = (24.0, 46.0)
    """Growth that has taken longer than the first of these must be larger, as the seasons mimic slow growth.
    """
    weather_db: tuple[float, float] = (0.3, 0.6)
    """`least_ramp_db` applies fully if the line has moved by the second figure, and not below the first.
    """
    plain_share: float = 0.7
    """A change is *hidden* if the levels as measured show less than this share of the least size."""
    hidden_extra: float = 1.5
    """The threshold is this much higher for a hidden change, which may come from the allowance for rain."""
    one_band_extra: float = 0.7
    """The threshold is this much higher for a gradual change in a single band."""
    short_step_days: float = 1.5
    """A step that came fewer days ago than this has its threshold raised by `short_extra`."""
    short_ramp_days: float = 12.0
    """Growth that began fewer days ago than this has its threshold raised by `short_extra`."""
    short_extra: float = 1.5
    """The threshold is this much higher for a very recent change, which rain more easily mimics."""
    step_extra: float = 0.3
    """The threshold is this much higher for a step in the means, which a restart more easily mimics."""
    drop_extra: float = 2.0
    """The threshold is this much higher for a step down on healthy track, since most defects are rises."""
    steady_bonus: float = 0.5
    """In sizing a change, growth gains this z-score over a step for each doubling of its days.
    """
    least_steady_days: float = 10.0
    """Growth that began fewer days ago than this gains no `steady_bonus`, as it may well be a recent step."""
    steady_days: float = 32.0
    """Growth that has taken longer than this gains no more `steady_bonus`."""
    same_peak_m: int = 8
    """Peaks no further apart than this are one peak."""
    known_extra: float = 1.0
    """The threshold is this much higher for growth at a steady known change, which already has a case."""
    rough_size_bonus: float = 1.2
    """The threshold is this much lower at a change that has grown, whose size is only roughly known."""
    growing_threshold: float = 3.3
    """A growing change is taken to have changed its rate when it is off its course by this z-score."""
    refit_days: float = 45.0
    """A growing change is fitted again over at most this long, beyond which the seasons blur its size."""
    refit_share: float = 0.3
    """Each day's new fit of a growing change corrects its size by this share, which averages out noise."""
    surroundings: SurroundingsParameters = SurroundingsParameters(reach_m=90, usual_spread=1.2)
    threshold: ThresholdParameters = ThresholdParameters(
        (3.2, 4.0), (25, 3.5), 4.4, 8.0, 432_000, prior_km_years=1.0, falls=(0.2, 0.42)
    )


@dataclass(frozen=True)
class LongRiseParameters:
    """The test for a long stretch that has become louder. Trains are counted for each track apart."""

    after_trains: int = 16
    """The median of this many of the last trains is compared with that of the trains before them."""
    before_trains: int = 32
    """The last trains are compared with the median of up to this many trains before them."""
    least_before_trains: int = 6
    """The comparison needs at least this many earlier trains since the last step in level that was found."""
    dissenting_trains: int = 2
    """At most this many of the last trains may fail to show a long rise, as a braking train does."""
    test_every: int = 2
    """The test for a long rise runs after one train in this many."""
    least_m: int = 48
    """A long rise and the rest of its section must each be this long, or the change counts as local."""
    least_db: float = 2.5
    """A long stretch must have changed by this much against the rest of its section."""
    least_slow_db: float = 4.0
    """A slow change must be this large, because the seasons move a viaduct or a tunnel as a whole."""
    weather_m: float = 25.0
    """Weather acts independently on places this far apart, which limits how far it moves a long stretch."""
    threshold: float = 6.0
    """A long stretch's change must be this many times as large as the weather alone would usually make it."""
    speed_ratio: float = 1.15
    """If the trains' speed has changed by this factor, a step in level is put down to a speed restriction."""
    shorter_part_share: float = 0.35
    """If the louder part of a section is the shorter, it need only have risen by this share of the step.

    Of two parts whose levels have moved apart, the shorter is the likelier to have changed.
    """
    gone_db: float = 2.0
    """A long rise counts as gone once a step down leaves it smaller than this."""
    beside_m: int = 30
    """A local change is compared with this much track on each side, in case it is part of a long change."""
    beside_db: float = 2.5
    """The track beside a local change counts as part of a long change if it has stepped by this much."""
    beside_weather: float = 1.5
    """That step must also be this many times the usual difference between places `weather_m` apart."""
    standing_out_db: float = 1.5
    """A local change within a long change is real only if it stands out from both sides by this much."""


@dataclass(frozen=True)
class KnownChangeParameters:
    """How a local change is measured once a test has found it."""

    margin_m: int = 4
    """A change is measured this far beyond its peak on each side, to take in its blurred edges."""
    extent_m: int = 14
    """A sudden change extends as far as its mean over this length keeps half of the size at its peak."""
    measuring_trains: int = 24
    """A change's size on each track is the mean over this many trains, and is then held fixed."""
    first_estimate_share: float = 0.5
    """In a change's size, the trains that revealed it count for this share, as they overstate it.
    """
    fitted_step_trains: float = 5.0
    """In a change's size, a step fitted to earlier scans counts as this many trains of each track."""
    size_kernel: Kernel = (1, 0.2, -0.06, 0)
    """A change's size is read through this filter, which undoes part of the optics' blur of a one-slab
    defect.
    """
    flank_weight: float = 4.0
    """A known change's slope counts this many times in `steep_db`, as no earlier scan predicts its wobble."""
    gone_db: float = 1.3
    """A change that has fallen below this size is gone, and what is left of it counts as healthy."""
    gone_share: float = 0.25
    """A change is also gone below this share of its largest size, as a large one is known less exactly."""
    overshoot_share: float = 0.45
    """A change that goes may leave an error of the opposite sign, of up to this share of its size."""
    recovered_share: float = 0.7
    """If this share of a change has gone, the lower `recovery_threshold` is enough to accept its recovery."""
    least_growth_db_per_day: float = 0.06
    """Slower growth than this counts as having stopped, because the seasons move places as fast."""
    most_growth_days: float = 2.0
    """A growing change is assumed to keep growing through a pause in the trains for no longer than this."""


@dataclass(frozen=True)
class FindingParameters:
    """Which of the changes found raise a case, and how each train then counts for or against that case."""

    least_db: float = 2.0
    """A rise smaller than this is followed, but raises no case."""
    least_drop_db: float = 3.3
    """A drop smaller than this is followed, but raises no case."""
    overshoot_share: float = 0.25
    """Where there was lately a rise, a drop must be larger by this share of it, as it may just have gone.
    """
    one_band_share: float = 0.75
    """A change in a single band counts as this share of its size."""
    listed_extra_db: float = 1.0
    """A change at a defect in the ledger must be this much larger, because that defect is already known."""
    beyond_accepted_db: float = 2.0
    """After a dismissal, or a ledger's `found` date, a change must grow by this much to raise a case."""
    peak_fades_db_per_day: float = 0.2
    """A dismissal accepts a change's largest recent size, and that remembered size fades at this rate."""
    showing_share: float = 0.4
    """A case is raised only by a train that itself shows this share of the change's recorded size."""
    rise_preferred_share: float = 0.6
    """A rise beside a drop is reported as a rise if it is at least this share of the drop."""
    placing_share: float = 0.3
    """A finding is centred on all that stands above this share of its peak, so it spans a pair of peaks."""
    least_uncertainty_m: float = 3.5
    """A finding's position is never given as more exact than this, which is half a slab."""
    longest_middle_m: int = 40
    """Two peaks are one defect if a masked or loud stretch of up to this length lies between them."""
    loud_middle_db: float = 5.0
    """Such a stretch is loud if the train that raises the case shows this rise there."""
    least_long_m: int = 40
    """The rise of a long stretch must span this much track to raise a case."""
    long_bridge_m: int = 100
    """Two parts of a long rise are one finding if no more than this lies between them."""
    peak_within_m: int = 6
    """A case's size is read where the recorded change is largest, within this distance of the case."""
    supporting_db: float = 1.5
    """A train supports a case if it shows a change of more than this."""
    still_there_db: float = 1.3
    """While a change's recorded size is at least this, a train needs to show less to support its case."""
    supporting_share: float = 0.33
    """While a change is still recorded, a train that shows this share of its size supports its case."""
