"""The interval between re-seeds. They are expensive, so it grows while they correct few ids."""

from dataclasses import dataclass, replace

from ..online.signals import SUSPECT_SCORE, TICK_ROWS, DriftScores
from ..settings import Settings

MIN_INTERVAL_ROWS = 250  # When an alarm brings a re-seed forward.
LAGGING_INTERVAL_ROWS = 1000  # While the model lags behind the stream. Labels halve it.
CATCH_UP_INTERVAL_ROWS = 2000  # When only novelty raises alarms, and the ids are still right.
STATIONARY_INTERVAL_ROWS = 4000  # A longer interval means that the stream was stationary.
MAX_DRIFTING_INTERVAL_ROWS = 16_000
MAX_INTERVAL_ROWS = 1 << 20
MIN_EVIDENCE_ROWS = 128  # Rows from the onset of a change to the re-seed that responds to it.
# A re-seed was early if it corrected less than the first fraction of the new ids, and late above the second.
EARLY_CORRECTED_FRACTION, LATE_CORRECTED_FRACTION = 0.01, 0.03


@dataclass(frozen=True)
class ReseedSchedule:
    interval_rows: int = MIN_INTERVAL_ROWS
    is_keeping_up: bool = False
    """Whether the stream is drifting, and yet the last re-seed corrected almost no id."""
    min_interval_rows: int = MIN_INTERVAL_ROWS
    """The limit for an early re-seed. Without labels, it doubles while every interval has an alarm."""

    def advance_interval(
        self,
        corrected_fraction: float,
        max_rows: int,
        *,
        is_drifting: bool,
        has_alarm: bool,
        has_labels: bool,
    ) -> ReseedSchedule:
        """Return the schedule after a re-seed that reassigned `corrected_fraction` of the new rows."""
        last = self.interval_rows
        lagging_rows = LAGGING_INTERVAL_ROWS // 2 if has_labels else LAGGING_INTERVAL_ROWS
        if has_alarm and not self.is_keeping_up and last > STATIONARY_INTERVAL_ROWS:
            corrected_fraction = 1.0  # A change has only begun, so more corrections will follow.
        is_keeping_up = is_drifting and corrected_fraction < EARLY_CORRECTED_FRACTION
        if not is_drifting:
            interval = last * (2 if last < STATIONARY_INTERVAL_ROWS // 2 else 4)
        elif is_keeping_up:
            interval = min(4 * last, MAX_DRIFTING_INTERVAL_ROWS)
        elif corrected_fraction > LATE_CORRECTED_FRACTION or last > MAX_DRIFTING_INTERVAL_ROWS:
            interval = lagging_rows
        else:
            interval = max(last, lagging_rows)
        min_interval = MIN_INTERVAL_ROWS
        if has_alarm and last <= STATIONARY_INTERVAL_ROWS and not has_labels:
            min_interval = min(2 * self.min_interval_rows, LAGGING_INTERVAL_ROWS)
        return ReseedSchedule(min(interval, max_rows), is_keeping_up, min_interval)

    def apply_alarm(self, scores: DriftScores) -> ReseedSchedule:
        """Return the schedule after an untracked alarm.

        Novelty alone does not end `is_keeping_up`: a cluster that rotates or grows is novel long before a
        boundary is wrong.
        """
        return replace(self, is_keeping_up=False) if max(scores.loss, scores.share) >= SUSPECT_SCORE else self

    def get_early_reseed_row(self, onset_row: int, last_reseed_row: int) -> int:
        """Return the first row count at which a re-seed may respond to a change at `onset_row`."""
        return max(onset_row + MIN_EVIDENCE_ROWS, last_reseed_row + self.min_interval_rows)


def compute_max_interval(settings: Settings, row_count: int, capacity: int) -> int:
    """Return the limit on the next interval, for a reservoir of `capacity` rows.

    It is short while the reservoir fills, since new rows still reveal clusters, above all with k left out.
    """
    max_rows = MAX_INTERVAL_ROWS
    if row_count < capacity:
        max_rows = max(row_count if settings.n_clusters else row_count // 2, MIN_INTERVAL_ROWS)
    if settings.half_life is not None:
        max_rows = min(max_rows, max(int(settings.half_life / 2), TICK_ROWS))
    return max_rows
