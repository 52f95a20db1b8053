"""Every number that tunes detection, with its unit and its reason.

A change here that alters the meaning or the shape of a learned array also needs a new `state_version` on the
class that stores the array, so that sites relearn it.
"""

from dataclasses import dataclass

Kernel = tuple[float, float, float, float]
"""A symmetric filter along the track: the weights of a 2 m cell itself, and of those 1, 2 and 3 cells away."""


@dataclass(frozen=True)
class ResamplingParameters:
    """How channels are resampled to one point a metre."""

    widest_spacing_m: float = 25.0
    """A channel speaks for at most this much track on each side, so a wider gap in the fibre stays a gap."""
    dense_spacing_m: float = 2.1
    """Channels closer together than this are closer than the optics resolve, so neighbours must agree."""
    spike_db: float = 1.5
    """A dense channel that stands this far above both of its neighbours is noisy, and is capped there."""
    least_heard_share: float = 0.8
    """A point needs this share of its channels. With fewer, its level would be that of the track beside it."""


@dataclass(frozen=True)
class TrainLevelParameters:
    """How the train's own level, which varies slowly along the track, is told from the track's."""

    side_window_m: int = 101
    """The level lies between two medians of this length, one on each side of the place."""
    side_offset_m: int = 58
    """Each of those medians is centred this far from the place, which keeps a defect out of both."""
    near_window_m: int = 31
    """Between those two bounds the level follows a median of this length, and so a change of speed."""
    step_db: float = 3.0
    """If the two sides differ by more than this, the train's level has stepped, as at a speed limit."""


@dataclass(frozen=True)
class MaskingParameters:
    """Where a scan is left out because the fibre did not hear the train."""

    least_points: int = 40
    """The train's level is measured against the baseline only if they share this many points."""
    least_trains: int = 4
    """A place's baseline is worth comparing with after this many trains of one direction."""
    dropped_db: float = 15.0
    """A point this far below the rest of the scan, or below the baseline around it, is not hearing trains."""
    few_dropped_share: float = 0.2
    """While fewer of the points than this have dropped, they are left out of the fibre's pattern."""
    deaf_window_m: int = 101
    """A short deaf stretch is judged against the median coupling over this length."""
    dark_db: float = 20.0
    """A long stretch this far below the section's well-coupled parts has never heard a train."""
    well_coupled_quantile: float = 0.85
    """The quantile of a section's coupling that stands for its well-coupled parts."""
    dark_bridge_m: int = 100
    """Two stretches that have lost a train count as one if they are no further apart than this."""
    guard_m: int = 30
    """Track this near to a splice or to dark fibre is left out too, because their edges are not exact."""


@dataclass(frozen=True)
class SpliceParameters:
    """How a splice is found from the fibre's fixed pattern of coupling, which moves beyond the splice."""

    pattern_window_m: int = 61
    """The pattern is what is left of the levels when their mean over this length is taken away."""
    pattern_limit_db: float = 8.0
    """The pattern is clipped here, so that no single ringing or deaf spot outweighs the rest of it."""
    lost_below_share: float = 0.5
    """Where less of the usual pattern shows than this share, a point is evidence that the pattern is gone."""
    noise_db2_m: float = 40.0
    """The variance that a scan's noise and weather add to its pattern, times the length they stay alike."""
    search_above: float = 1.5
    """With this much evidence (a log-likelihood ratio) that the pattern is gone, a shift is searched for."""
    mask_above: float = 4.0
    """With this much evidence, and no shift that explains it, the fibre from there on is not used."""
    least_shift_m: int = 3
    """A smaller shift cannot be told from noise in the pattern."""
    drift_m: float = 8.0
    """A shift of a whole section by less than this is taken for the fibre's thermal drift."""
    most_shift_m: int = 300
    """The longest piece of fibre that a repair is expected to add or remove."""
    least_correlation: float = 0.6
    """The shifted pattern must correlate with the usual one at least this well."""
    least_correlation_gain: float = 0.15
    """The shifted pattern must also correlate this much better than the unshifted one."""
    least_standard_errors: float = 3.0
    """The correlation of a short shift must be this many standard errors above zero."""
    metres_per_standard_error: int = 100
    """A long shift is rarer, and is one of many more that are tried, so it must be more significant."""
    independent_m: int = 8
    """Points of the pattern this far apart count as independent samples."""
    misfit_tolerance_db2: float = 50.0
    """Any place for the splice whose misfit is within this of the best one counts as possible."""
    agreeing_trains: int = 3
    """This many trains must show the same shift before it is reported."""
    agreement_m: float = 2.0
    """The shifts of those trains must lie within this distance of each other."""
    unshifted_heard_share: float = 0.3
    """A train that shows the usual pattern on more than this share of a section resets that count."""


@dataclass(frozen=True)
class BaselineParameters:
    """How each place's normal level is learned. Trains are counted for each direction apart."""

    warm_up_trains: int = 20
    """A place raises no case until it has seen this many trains, because its baseline is still rough."""
    commissioning_trains: int = 50
    """The frozen baseline is the mean of this many trains: about two days, so that it spans every hour."""
    adapting_trains: int = 50
    """The adapting baseline remembers about this many trains, which is short enough to follow the weather."""
    variance_trains: int = 200
    """A place's variance remembers about this many trains, because it needs more samples than a mean."""
    prior_sd_db: float = 1.5
    """The scatter from train to train that is assumed at first. Real recordings show 1.2 to 2 dB."""
    prior_trains: int = 3
    """That assumption weighs as much as this many trains."""
    clip_sd: float = 2.5
    """No train pulls the baseline harder than one that is this many standard deviations off."""
    early_clip_trains: int = 4
    """That limit is twice as wide at this count of trains, so that an odd first train is soon outweighed."""


@dataclass(frozen=True)
class CusumParameters:
    """How evidence adds up over trains. Both figures are shares of the threshold that raises a case."""

    most_per_train: float = 0.27
    """One train adds no more than this, so that it takes at least four trains to raise a case."""
    ceiling: float = 1.3
    """A sum stops here, so that the evidence for a defect that has gone soon drains away."""


@dataclass(frozen=True)
class DriftParameters:
    """How the fibre's thermal drift is followed."""

    least_reach_m: float = 2.0
    """The drift is sought at least this far from its last value."""
    most_m_per_hour: float = 0.5
    """The search reaches this much further for each hour since the drift was last measured."""
    most_reach_m: float = 20.0
    """The search never reaches further. This is more than a whole year's drift at 80 km."""
    least_correlation: float = 0.45
    """A scan must match the usual pattern this well to show the drift."""
    least_points: int = 150
    """It must also share this many points with the usual pattern."""
    follows_share: float = 0.5
    """A small step is followed only by this share, because part of it is the scan's own noise."""
    redo_m: float = 0.4
    """After a step of this size or more, the scan is resampled again with the new drift."""


@dataclass(frozen=True)
class BadChannelParameters:
    """How noisy channels, and channels that drift has filled with a slack loop's fibre, are recognised."""

    dense_spacing_m: float = 2.1
    """Only channels closer together than this must agree with their neighbours."""
    spike_db: float = 3.0
    """Such a channel is noisy if it stands this far above both of its neighbours."""
    slack_edge_db: float = 7.0
    """Slack shows as a dip whose two edges each step by this much from one channel to the next."""
    slack_depth_db: float = 10.0
    """The dip must be this deep. Slack hears a train about 15 dB more faintly than the track does."""
    slack_margin_m: float = 6.0
    """The dip may be this much wider than the drift, which need not have been zero when the map was made."""
    least_trains: float = 4.0
    """After this many trains have shown a fault, its channels are masked for all trains."""
    memory_trains: int = 2000
    """A fault is remembered for about this many trains."""


@dataclass(frozen=True)
class TrackParameters:
    """How a train's track is recognised from its pattern."""

    least_points: int = 100
    """The scan must share this many points with both tracks' patterns."""
    least_difference_db: float = 2.0
    """Two patterns that differ by less than this RMS are taken to be one track that is used both ways."""
    other_track_share: float = 0.55
    """A scan must lie this share of the way to the other pattern, since most trains keep to their track."""


@dataclass(frozen=True)
class LibraryParameters:
    """The library of earlier scans, from which each new one is predicted."""

    recent_scans: int = 80
    """The library holds this many of the last scans, of both tracks. More cost time, and gain little."""
    older_scans: int = 16
    """It also holds this many older ones, so that it remembers a state such as rain for a while."""
    older_every: int = 41
    """One scan in this many is kept as an older one. The number is odd, so that both tracks get a turn."""
    fine_structure_m: int = 102
    """Scans are matched by what is left without their mean over this length, which is the train's doing."""
    fit_limit_db: float = 9.0
    """No place pulls on the weights as if it were further off than this."""
    least_fitted_m: int = 100
    """With less track than this in a scan, the prediction is just the mean of its track's last scans."""
    independent_m: float = 6.0
    """Places this far apart have independent noise, which says how many samples a section is worth."""
    mode_threshold: float = 1.2
    """A pattern in the library counts by half when it is this many times as strong as noise alone can be."""


@dataclass(frozen=True)
class LineModelParameters:
    """How a scan is taken apart, and what of it the library learns."""

    side_window_m: int = 101
    """The train's own level lies between two medians of this length, one on each side of the place."""
    side_offset_m: int = 58
    """Each of those medians is centred this far from the place, which keeps a defect out of both."""
    step_db: float = 2.5
    """If the two sides differ by more than this, the train's level has stepped, as at a speed limit."""
    least_established_m: int = 40
    """Until this much track has a usual level, the train's level is one figure for the whole scan."""
    outlier_sd: float = 3.0
    """The library learns a residual only up to this many standard deviations, so a lorry hardly marks it."""
    profile_limit_db: float = 2.0
    """It learns a train's profile only up to this size, so one braking train hardly marks it either."""
    bridged_m: int = 8
    """A gap of up to this length, as at a bad channel, is judged by the track on both sides of it."""
    noise_trains: int = 50
    """The usual size of a residual is the mean over about this many trains."""
    surprise_ratio: float = 1.3
    """A train whose residual has more than this many times the usual variance shows a new state of the line."""
    most_missed_db2: float = 4.0
    """A masked place is taken to have missed no more of such changes than this variance."""
    missed_weight: float = 2.0
    """What it missed counts this many times as much as noise, because it does not average away."""
    catch_up_trains: int = 30
    """Once it is heard again, the library catches up over about this many trains."""
    steady_share: float = 0.75
    """The gradual test needs a place to have been heard by this share of the trains, like its neighbours."""
    steady_trains: int = 500
    """That share is taken over about this many trains."""
    edge_m: int = 6
    """It also leaves out this much track beside any other place, where drift moves the edge of the mask."""
    step_trains: int = 6
    """The edge of a long change is sought in the mean profile of about this many trains."""
    step_reach_m: int = 40
    """That profile is compared this far to either side of each place."""
    edge_db: float = 0.7
    """A larger difference is such an edge. Each further half of this size adds the noise's variance there."""
    least_noise_db: float = 0.1
    """No scan is taken to be less noisy than this, even if it repeats an earlier one exactly."""


@dataclass(frozen=True)
class SurroundingsParameters:
    """How a peak is weighed against the track beside it, which may be more unsettled than the section."""

    reach_m: int
    """The spread is measured over this length on each side, and the larger of the two counts."""
    usual_spread: float
    """So few samples often give this many times the section's spread by chance, so only more counts."""
    guard_m: int = 4
    """This much track beside the peak is left out."""


@dataclass(frozen=True)
class ThresholdParameters:
    """How a test's threshold follows from the budget. Levels are z-scores, and rates are per km and year."""

    levels: tuple[float, float]
    """The two levels whose passes are counted. Both are low enough for healthy track to pass them often."""
    prior_rates: tuple[float, float]
    """How often those levels are passed on the simulated line, which is assumed until a site has its own."""
    least: float
    """The threshold is never lower than this, however quiet the site."""
    most: float
    """It is never higher than this, so that a noisy site is not quietly blinded."""
    same_pass_s: float
    """Passes at one place within this time of each other count as one."""
    prior_km_years: float = 0.25
    """The assumed rates weigh as much as this much of the site's own experience."""
    memory_years: float = 1.0
    """The counts fade over about this time."""
    falls: tuple[float, float] = (0.15, 0.42)
    """The bounds on how fast the log of the rate falls with the squared level. Gaussian noise gives 0.5."""


@dataclass(frozen=True)
class SuddenParameters:
    """The test for a sudden change. An *extra* is added to the threshold, for a less likely sort of defect."""

    windows: tuple[int, ...] = (4, 6, 8, 12, 16, 24, 40)
    """The residuals are averaged over each of these numbers of trains. A smaller defect needs more."""
    kernel: Kernel = (1, 0.8, 0, -0.3)
    """This filter best tells a defect of one slab from the noise, which is smooth over some 8 m."""
    spike_db: float = 1.5
    """A single cell counts only up to this far beyond its neighbours: no defect is so narrow."""
    clip_sd: float = 4.0
    """One train counts for no more than this many standard deviations."""
    least_trains: int = 4
    """This many trains must each show the change, so that no few loud lorries can raise a case."""
    least_trains_share: float = 0.3
    """The faintest of those trains must show this share of what the next faintest shows."""
    showing_sd: float = 1.9
    """A train shows the change if its residual is this many standard deviations."""
    one_band_extra: float = 0.7
    """The extra for a change in a single band, since most defects show in all of them."""
    one_track_extra: float = 0.5
    """The extra for a change that is sought in one track's trains alone."""
    drop_extra: float = 0.5
    """The extra for a drop, since most defects make the track louder."""
    recovery_threshold: float = 4.3
    """A known change needs only this z-score to have gone, since there are few such places to test."""
    same_peak_m: int = 8
    """Peaks no further apart than this are one peak."""
    usual_trains: int = 50
    """The usual spread of a train's residual is the mean over about this many trains."""
    place_trains: int = 150
    """Each place's own variance is the mean over about this many trains."""
    place_prior_trains: int = 30
    """The assumption that a place is as noisy as the rest weighs as much as this many trains."""
    least_place_variance: float = 0.85
    """No place is taken to have less than this share of the section's variance."""
    steep_db: float = 6.0
    """Where the level changes this much from cell to cell, a small error of position doubles the variance."""
    unsettled_spread: float = 1.35
    """Sensitivity counts as reduced while the last trains' mean spreads this many times as far as usual."""
    surroundings: SurroundingsParameters = SurroundingsParameters(reach_m=90, usual_spread=1.5)
    threshold: ThresholdParameters = ThresholdParameters((3.8, 4.5), (900, 70), 5.0, 9.0, 43_200)


@dataclass(frozen=True)
class GradualParameters:
    """The test for a gradual change, in daily means. An *extra* is added to its threshold."""

    budget_share: float = 0.35
    """This share of the budget of false cases goes to this test, and the rest to the sudden one."""
    days: int = 60
    """This many days are kept. The weeks before a ramp began show how the season moves each place."""
    day_s: float = 84_600
    """A day ends with the first train after this long. It is half an hour short, to keep to the timetable."""
    least_trains: int = 16
    """A day also needs this many trains, so on a quiet line it lasts longer."""
    least_days: int = 6
    """Nothing is tested until there are this many days."""
    least_m: int = 200
    """A shorter section has too few places to measure the covariance of the days."""
    ramp_days: tuple[int, ...] = (5, 8, 11, 15, 19, 24, 32, 45)
    """The ramps that are tried began this many days ago."""
    step_days: range = range(2, 32)
    """The steps that are tried came this many days ago. They find what rain or a restart hid at the time."""
    fine_structure_m: int = 102
    """The days' mean over this length is taken out, because the weather's patterns are wider than a slab."""
    kernel: Kernel = (1, 0.8, 0, -0.3)
    """The filter along the track, as in the sudden test."""
    spike_db: float = 0.5
    """A single cell counts only up to this far beyond its neighbours."""
    steep_db: float = 8.0
    """Where the level changes this much from cell to cell, a small error of position doubles the variance."""
    folds: int = 5
    """The places are dealt into this many groups, and each is fitted with the covariance of the others."""
    fold_m: int = 40
    """They are dealt in stretches of this length, so that a defect lies in one group."""
    shrinkage: float = 0.5
    """This many times the noise is added to each day's variance, which steadies the fit."""
    one_band_extra: float = 0.7
    """The extra for a change in a single band."""
    short_days: float = 12.0
    """A ramp that began fewer days ago than this is short."""
    short_extra: float = 1.0
    """The extra for a short ramp, which rain more easily mimics."""
    step_extra: float = 0.8
    """The extra for a step."""
    steady_bonus: float = 0.5
    """In measuring a change, a ramp gains this z-score for each doubling of its days: decay is usually steady."""
    slow_db_per_day: float = 0.11
    """Growth is slow below this rate."""
    slow_extra: float = 1.3
    """The extra for slow growth, which the seasons more easily mimic."""
    drop_extra: float = 2.0
    """The extra for a drop, since a slab loses contact suddenly or not at all."""
    same_peak_m: int = 8
    """Peaks no further apart than this are one peak."""
    least_db: float = 2.2
    """A change must have reached this size. The seasons move some places by less, however steadily."""
    growing_threshold: float = 2.7
    """A place that is known to be growing has its growth corrected when it is off by this z-score."""
    surroundings: SurroundingsParameters = SurroundingsParameters(reach_m=90, usual_spread=1.2)
    threshold: ThresholdParameters = ThresholdParameters(
        (3.2, 4.0), (12, 2.5), 4.4, 8.0, 432_000, falls=(0.12, 0.25)
    )


@dataclass(frozen=True)
class LongRiseParameters:
    """The test for a long rise. Trains are counted for each track apart."""

    after_trains: int = 16
    """The median of this many of the last trains is compared with that of the trains before them."""
    before_trains: int = 32
    """Up to this many trains make the earlier median."""
    least_before_trains: int = 6
    """At least this many are needed, counted from the last step that was found."""
    dissenting_trains: int = 2
    """At most this many of the last trains may fail to show the step, as a braking train does."""
    test_every: int = 2
    """The test runs after one train in this many."""
    least_m: int = 48
    """Both the stretch and the rest of the section must be this long. A shorter change is a local one."""
    least_db: float = 2.5
    """The stretch must have stepped by this much."""
    weather_m: float = 25.0
    """Weather changes places this far apart independently, which says how far it can move a stretch's mean."""
    threshold: float = 6.0
    """The step must be this many times as large as the weather alone would usually make it."""
    speed_ratio: float = 1.15
    """If the trains' speed has changed by this factor, a step is a speed restriction or the end of one."""
    shorter_part_share: float = 0.35
    """The shorter part is the likelier to have changed, so it needs only this share of the step to have risen."""
    gone_db: float = 2.0
    """A known rise that a step down leaves smaller than this is gone."""


@dataclass(frozen=True)
class KnownChangeParameters:
    """How a local change is measured once a test has found it."""

    margin_m: int = 4
    """It is measured this far beyond the peak on each side, to take in its blurred edges."""
    measuring_trains: int = 24
    """Its size on each track is the mean over this many trains, and is then held."""
    first_estimate_trains: float = 2.0
    """The trains that raised it weigh at most as much as this many, since they were picked for being loud."""
    size_kernel: Kernel = (1, 0.2, -0.15, 0)
    """The filter by which a size is read. It undoes part of the optics' blur of a defect of one slab."""
    gone_db: float = 1.3
    """A change that has fallen below this size is gone, and what is left of it counts as healthy."""
    recovered_share: float = 0.7
    """A change needs less evidence to have gone than to have come, if this share of it has gone."""
    least_growth_db_per_day: float = 0.06
    """Slower growth than this counts as having stopped, because the seasons move places as fast."""
    most_growth_days: float = 2.0
    """Growth is carried on over a pause in the trains for no longer than this."""


@dataclass(frozen=True)
class FindingParameters:
    """Which known changes raise a case, and how each train then counts for or against it."""

    least_db: float = 2.2
    """A smaller rise is followed, but raises no case."""
    least_drop_db: float = 3.5
    """The same for a drop."""
    one_band_share: float = 0.75
    """A change in a single band counts as this share of its size."""
    listed_extra_db: float = 1.0
    """A change at a defect in the ledger must be this much larger, because that defect is already known."""
    beyond_accepted_db: float = 2.0
    """After a dismissal, or a ledger's `found` date, a change must grow by this much to raise a case."""
    peak_fades_db_per_day: float = 0.2
    """The size that a dismissal accepts is the largest of late, which is forgotten at this rate."""
    showing_share: float = 0.4
    """A case is raised only by a train that itself shows this share of the known change."""
    rise_preferred_share: float = 0.6
    """A rise beside a drop names the finding if it is at least this share of the drop."""
    placing_share: float = 0.3
    """A finding is centred on all that stands above this share of its peak, so it spans a pair of peaks."""
    least_uncertainty_m: float = 3.5
    """No finding is placed more surely than this: half a slab."""
    least_long_m: int = 40
    """A long rise must span this much track."""
    long_bridge_m: int = 100
    """Two parts of a long rise are one finding if no more than this lies between them."""
    peak_within_m: int = 6
    """A case is measured at the peak of the known change within this distance of its place."""
    supporting_db: float = 1.5
    """A train supports a case if it shows a change of more than this."""
    still_there_db: float = 1.3
    """While the known change is at least this large, less support is needed."""
    supporting_share: float = 0.33
    """A train then supports the case if it shows this share of the known change."""


@dataclass(frozen=True)
class NetworkParameters:
    """The network as a detector. A *weight* is the log-likelihood ratio that an image gives for a defect."""

    threshold: float = 14.0
    """The sum of weights, each less the model's own threshold, that raises a case."""
    most_weight: float = 2.0
    """One train adds no more than this, because its image shares two of its trains with other images."""
    keeping_weight: float = 1.0
    """An image supports an open case with this much less weight than it would need to raise one."""
    negligible_probability: float = 0.005
    """A defect less probable than this has too small a vote to be worth testing for novelty."""


@dataclass(frozen=True)
class DetectionParameters:
    """All the parameters of a section's scorer."""

    resampling: ResamplingParameters = ResamplingParameters()
    train_level: TrainLevelParameters = TrainLevelParameters()
    masking: MaskingParameters = MaskingParameters()
    splice: SpliceParameters = SpliceParameters()
    baseline: BaselineParameters = BaselineParameters()
    cusum: CusumParameters = CusumParameters()
    drift: DriftParameters = DriftParameters()
    bad_channel: BadChannelParameters = BadChannelParameters()
    track: TrackParameters = TrackParameters()
    library: LibraryParameters = LibraryParameters()
    line_model: LineModelParameters = LineModelParameters()
    sudden: SuddenParameters = SuddenParameters()
    gradual: GradualParameters = GradualParameters()
    long_rise: LongRiseParameters = LongRiseParameters()
    known_change: KnownChangeParameters = KnownChangeParameters()
    finding: FindingParameters = FindingParameters()
    network: NetworkParameters = NetworkParameters()

    false_cases_per_km_year: float = 1.0
    """The change detector's budget, from which its thresholds follow. A site may set its own."""
    remembered_trains: int = 60
    """This many trains of each direction are kept in memory, from which a new case's tally is begun."""
    onset_against_weight: float = 0.35
    """In dating a defect, a clean train counts this much, since it may just be on the other track."""
    blind_trains: int = 20
    """Monitored track that this many trains of one direction in a row have not shown has gone blind."""


DEFAULTS = DetectionParameters()
