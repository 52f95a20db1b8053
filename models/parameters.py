"""Every number that tunes detection, with its unit and its reason.

A change here that alters the meaning or the shape of a learned array also needs a new `state_version` on the
class that stores the array, so that sites relearn it.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class ResamplingParameters:
    """How channels are resampled to one point a metre."""

    widest_spacing_m: float = 25.0
    """A channel speaks for at most this much track on each side, so a wider gap in the fibre stays a gap."""
    dense_spacing_m: float = 2.1
    """Channels closer together than this are closer than the optics resolve, so neighbours must agree."""
    spike_db: float = 1.5
    """A dense channel that stands this far above both of its neighbours is noisy, and is capped there."""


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
    guard_m: int = 30
    """Track this near to a splice or to dark fibre is left out too, because their edges are not exact."""


@dataclass(frozen=True)
class SpliceParameters:
    """How a splice is found from the fibre's fixed pattern of coupling, which moves beyond the splice."""

    pattern_window_m: int = 151
    """The pattern is what is left of the levels when their mean over this length is taken away."""
    pattern_limit_db: float = 8.0
    """The pattern is clipped here, so that no single ringing or deaf spot outweighs the rest of it."""
    likeness_window_m: int = 201
    """A scan's pattern is compared with the usual one over this length of track."""
    faint_pattern_db2: float = 2.0
    """Fibre whose pattern has less variance than about this always counts as resembling itself."""
    search_below_likeness: float = 0.75
    """Where less of the usual pattern shows than this share, a shift is searched for."""
    mask_below_likeness: float = 0.55
    """Where less of the usual pattern shows than this share, the scan is not used."""
    least_shift_m: int = 3
    """A smaller shift cannot be told from noise in the pattern."""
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
class ChangeParameters:
    """The change detector. An *allowance* is the rise below which a train counts against a defect."""

    defect_m: int = 7
    """The length of the usual defect: about one slab."""
    smoothing_m: int = 5
    """Levels are averaged over this length, which lowers the noise and keeps most of a defect."""
    threshold: float = 18.0
    """The log-likelihood ratio that raises a case. `benchmarks.detection.delay` measures its effect."""
    allowance_db: float = 1.5
    """Half of the smallest rise that is sought, after the optics have blurred it."""
    allowance_sd: float = 0.9
    """At a noisy place the allowance is this many of its standard deviations, if that is more."""
    decay_allowance_db: float = 2.9
    """The allowance against the frozen baseline, which is larger because the weather builds up there."""
    one_band_extra_db: float = 0.4
    """A rise in a single band must be this much larger, because most defects show in every band."""
    one_direction_extra_db: float = 0.3
    """A rise that only one direction's trains show must be this much larger, for the same reason."""
    time_of_day_extra_db: float = 0.6
    """A rise that shows only at one time of day must be this much larger, for the same reason."""
    listed_extra_db: float = 1.4
    """A rise at a defect in the ledger must be this much larger, because that defect is already known."""
    least_sd_db: float = 1.1
    """No place is taken to be steadier than this, however steady its trains have been."""
    unrest_window_m: int = 151
    """If many places within this length are quieter than usual, others are louder for no fault either."""
    unrest_quantile: float = 0.16
    """Such unrest is measured at this quantile of the changes, one standard deviation below their middle."""
    usual_unrest_sd: float = 1.6
    """When that quantile lies further below zero than this, the standard deviations are widened to match."""
    adapts_below: float = 0.3
    """Above this share of the threshold a place stops adapting, so that it cannot absorb a rise."""
    placing_share: float = 0.3
    """A finding is centred on all that stands above this share of its peak, so it spans a pair of peaks."""
    mean_of_bands_share: float = 0.7
    """A finding is measured in the mean of the bands if that shows this share of the best band's rise."""
    recent_trains: int = 6
    """A finding is placed by the mean rise of about this many trains."""
    level_trains: int = 50
    """The usual loudness of a direction's trains is the mean of about this many."""
    daily_cycle_prior_trains: int = 12
    """The assumption that a place has no daily cycle weighs as much as this many trains."""
    daily_cycle_trains: int = 80
    """Each time-of-day bin of the daily cycle remembers about this many trains."""
    accepted_trains: int = 4
    """A rise that a person accepts is measured over this many of the last trains."""
    least_accepted_trains: int = 2
    """Such a rise counts only where at least this many of those trains saw the place."""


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
    change: ChangeParameters = ChangeParameters()
    network: NetworkParameters = NetworkParameters()

    remembered_trains: int = 60
    """This many trains of each direction are kept in memory, from which a new case's tally is begun."""
    onset_against_weight: float = 0.35
    """In dating a defect, a clean train counts this much, since it may just be on the other track."""
    blind_trains: int = 20
    """Monitored track that this many trains of one direction in a row have not shown has gone blind."""


DEFAULTS = DetectionParameters()
