"""Every number that tunes detection, with its unit and its reason.

The change detector's own groups of numbers are defined in `models.change.parameters`.

Editing a parameter so that a learned array changes meaning or shape also needs a new `state_version` on the
class that stores the array, so that sites relearn it.
"""

from dataclasses import dataclass, field

from models.change.parameters import (
    FindingParameters,
    GradualParameters,
    HistoryParameters,
    KnownChangeParameters,
    LibraryParameters,
    LineModelParameters,
    LongRiseParameters,
    SecondLookParameters,
    SuddenParameters,
)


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
    """A point is masked unless this share of its channels is usable, or it would show the track beside it."""


@dataclass(frozen=True)
class TrainLevelParameters:
    """How the train's own level, which varies slowly along the track, is told from the track's."""

    side_window_m: int = 101
    """The train's own level lies between two medians of this length, one on each side of the place."""
    side_offset_m: int = 58
    """The median on each side of a place is centred this far away, which keeps a defect out of both."""
    near_window_m: int = 31
    """The train's own level follows a median of this length, bounded by the wider medians on either side."""
    step_db: float = 3.0
    """If the medians on a place's two sides differ by more, the train's level has stepped, as at a speed
    limit.
    """


@dataclass(frozen=True)
class MaskingParameters:
    """Where a scan is left out because the fibre did not hear the train."""

    least_points: int = 40
    """A scan must share this many points with the baseline for the train's level to be measured against it.
    """
    least_trains: int = 4
    """A place's baseline is worth comparing with after this many trains on one track."""
    dropped_db: float = 15.0
    """A point this far below the rest of the scan, or below the baseline around it, is not hearing trains."""
    few_dropped_share: float = 0.2
    """Points that missed a train are left out of the splice search while they are under this share of all."""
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
    """The fibre's coupling pattern is the levels less their running mean over this length."""
    pattern_limit_db: float = 8.0
    """The coupling pattern is clipped at this size, so that no ringing or deaf spot outweighs the rest."""
    search_share: float = 0.5
    """A point that shows less than this share of its usual coupling pattern is evidence of a splice."""
    mask_share: float = 0.3
    """With no shift that fits, a point must be below this share to count as lost, as weather hides some."""
    noise_db2_m: float = 40.0
    """The variance that a scan's noise and weather add to its pattern, times the length they stay alike."""
    weather_m: float = 12.0
    """Weather stays alike over this length. The power that it adds to a scan can raise `noise_db2_m`."""
    search_above: float = 1.5
    """A splice is searched for once the log-likelihood ratio that the usual pattern is gone reaches this."""
    mask_above: float = 4.0
    """Fibre is masked if the log-likelihood ratio that its pattern is gone reaches this, and no shift fits.
    """
    least_shift_m: int = 3
    """A shift of the fibre by less than this is ignored, because it cannot be told from noise."""
    drift_m: float = 8.0
    """A shift of a whole section by less than this is taken for the fibre's thermal drift."""
    most_shift_m: int = 300
    """The longest piece of fibre that a repair is expected to add or remove."""
    least_correlation: float = 0.6
    """A splice needs the shifted coupling pattern to correlate with the usual one at least this well."""
    least_correlation_gain: float = 0.15
    """A splice needs the shifted coupling pattern to correlate this much better than the unshifted one."""
    least_standard_errors: float = 3.0
    """The correlation of a short shift must be this many standard errors above zero."""
    metres_per_standard_error: int = 100
    """A shift needs one more standard error for each such length, since long shifts are rare and many are
    tried.
    """
    independent_m: int = 8
    """Points of the pattern this far apart count as independent samples."""
    misfit_tolerance_db2: float = 50.0
    """Any place for the splice whose misfit is within this of the best one counts as possible."""
    dismissed_misfit_share: float = 0.15
    """A dismissed splice is taken to be real unless allowing for it fits a scan worse by this share."""
    agreeing_trains: int = 3
    """This many trains must show the same shift before it is reported."""
    agreement_m: float = 2.0
    """Trains agree on a splice if the shifts that they show lie within this distance of each other."""
    unshifted_heard_share: float = 0.3
    """A train heard unshifted on more than this share of a section resets the count of trains showing a
    splice.
    """


@dataclass(frozen=True)
class BaselineParameters:
    """How each place's normal level is learned. Trains are counted for each track apart."""

    warm_up_trains: int = 20
    """A place raises no case until it has seen this many trains, because its baseline is still rough."""
    commissioning_trains: int = 50
    """The frozen baseline is the mean of this many trains: about two days, so that it spans every hour."""
    adapting_trains: int = 1000
    """The adapting baseline remembers about this many trains: long enough to average out the weather."""
    variance_trains: int = 200
    """A place's variance remembers about this many trains, because it needs more samples than a mean."""
    prior_sd_db: float = 1.5
    """The scatter from train to train that is assumed at first. Real recordings show 1.2 to 2 dB."""
    prior_trains: int = 3
    """The scatter that is assumed at first, `prior_sd_db`, weighs as much as this many trains."""
    clip_sd: float = 2.5
    """No train pulls the baseline harder than one that is this many standard deviations off."""
    early_clip_trains: int = 4
    """The limit `clip_sd` is doubled at this count of trains, so that an odd first train is soon outweighed.
    """


@dataclass(frozen=True)
class CusumParameters:
    """How the network's evidence adds up over trains, in shares of the threshold that raises a case."""

    most_per_train: float = 0.27
    """One train moves a sum by at most this. A rise is held to less by `NetworkParameters.most_weight`."""
    ceiling: float = 1.3
    """A sum of evidence is capped at this, so that the evidence for a defect that has gone soon drains away.
    """


@dataclass(frozen=True)
class DriftParameters:
    """How the fibre's thermal drift is followed."""

    least_reach_m: float = 2.0
    """The drift is sought at least this far from its last value."""
    most_m_per_hour: float = 0.5
    """The search for drift reaches this much further for each hour since the drift was last measured."""
    least_step_m: float = 0.15
    """Drift may move by only this much more than `most_m_per_hour` allows, lest it hide a short splice."""
    most_reach_m: float = 20.0
    """The search for drift never reaches further than this, which exceeds a year's drift at 80 km."""
    least_correlation: float = 0.45
    """Drift is measured only from a scan that correlates this well with the fibre's usual coupling pattern.
    """
    least_points: int = 150
    """Drift is measured only from a scan that shares this many points with the usual coupling pattern."""
    follows_share: float = 0.5
    """A small change of the drift is followed only by this share, because part of it is the scan's noise."""
    redo_m: float = 0.4
    """If the drift has changed by this much or more, the scan is resampled again with the new drift."""


@dataclass(frozen=True)
class BadChannelParameters:
    """How noisy channels, and channels that drift has filled with a slack loop's fibre, are recognised."""

    dense_spacing_m: float = 2.1
    """Only channels closer together than this must agree with their neighbours."""
    spike_db: float = 3.0
    """A closely spaced channel counts as noisy if it stands this far above both of its neighbours."""
    roughness_sd: float = 4.5
    """On a rough fibre, a spike or dip must also be this many times the usual step between channels."""
    slack_edge_db: float = 7.0
    """A slack loop shows as a dip whose edges each step this much more than the channels beside them."""
    slack_depth_db: float = 10.0
    """A dip in level must be this deep to be a slack loop, which hears trains about 15 dB more faintly."""
    slack_margin_m: float = 6.0
    """A slack loop's dip may be this much wider than the drift, since the map may itself include some drift.
    """
    least_trains: float = 4.0
    """After this many trains have shown a channel to be bad, the channel is masked for all trains."""
    memory_trains: int = 2000
    """A bad channel is remembered for about this many trains."""


@dataclass(frozen=True)
class TrackParameters:
    """How a train's track is recognised from the pattern of levels that the train leaves along the fibre."""

    least_points: int = 100
    """A scan must share this many points with both tracks' usual patterns for its track to be recognised."""
    patch_window_m: int = 101
    """A point helps to recognise the track only if enough of this length around it is not masked."""
    least_shown_share: float = 0.7
    """The share of `patch_window_m` that the scan must show."""
    least_trains: int = 16
    """Each track needs this many trains first, or its pattern could be that of one type of train."""
    least_difference_db: float = 1.4
    """If the two tracks' patterns differ by less than this RMS, they count as one track used both ways."""
    other_track_share: float = 0.55
    """A train is put on the other track only if its scan lies this share of the way to that track's pattern.

    The share is over a half because most trains keep to their direction's usual track.
    """


@dataclass(frozen=True)
class NetworkParameters:
    """The network as a detector. A *weight* is the log-likelihood ratio that an image gives for a defect."""

    threshold: float = 14.0
    """A case is raised when the images' log-likelihood ratios, each less the model's threshold, sum to this.
    """
    most_weight: float = 2.0
    """One train adds at most this evidence, because its image shares two of its trains with other images."""
    keeping_weight: float = 1.0
    """An image supports an open case with this much less evidence than it would need to help raise one."""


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
    library: LibraryParameters = field(default_factory=LibraryParameters)
    line_model: LineModelParameters = field(default_factory=LineModelParameters)
    sudden: SuddenParameters = field(default_factory=SuddenParameters)
    second_look: SecondLookParameters = field(default_factory=SecondLookParameters)
    history: HistoryParameters = field(default_factory=HistoryParameters)
    gradual: GradualParameters = field(default_factory=GradualParameters)
    long_rise: LongRiseParameters = field(default_factory=LongRiseParameters)
    known_change: KnownChangeParameters = field(default_factory=KnownChangeParameters)
    finding: FindingParameters = field(default_factory=FindingParameters)
    network: NetworkParameters = NetworkParameters()

    false_cases_per_km_year: float = 1.0
    """The false cases that the change detector may raise, which set its thresholds.

    A site may set its own.
    """
    remembered_trains: int = 60
    """This many trains of each track are kept in memory, to give a new case the evidence that led to it."""
    onset_against_weight: float = 0.35
    """In dating a defect, a train that does not show it counts only this much, as it may be on the other
    track.
    """
    blind_trains: int = 20
    """A monitored place counts as blind once it has stayed unmonitored for this many missed trains."""


DEFAULTS = DetectionParameters()
