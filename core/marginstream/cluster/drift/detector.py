"""A Page-Hinkley test on the kernel's drift scores, and the rules for which alarms are new events."""

from dataclasses import dataclass, field, replace

from ..online.signals import SUSPECT_SCORE, TICK_ROWS, DriftScores
from ..storage.reservoir import RowSample

PAGE_HINKLEY_DELTA = 3.0  # A score counts as evidence by its excess over this.
PAGE_HINKLEY_THRESHOLD = 8.0  # The total excess that raises an alarm.
BASELINE_TICKS = 100  # The test first gets this many scores of 0, as the stream's usual level.
MIN_EVENT_INTERVAL_ROWS = 1000  # Alarms that are closer together belong to one event.
TRANSITION_ROWS = 4000  # After a change, the rows in which new clusters may still be forming.
RECURRENCE_MEMORY_ROWS = 500_000  # A state of the stream raises no event if it recurs within this many rows.


@dataclass(frozen=True)
class DriftDetector:
    """The test's history. River's detector is rebuilt from it, since that cannot be saved without pickle."""

    suspect_scores: tuple[float, ...] = ()
    """Each tick's highest score since `onset_row`. It is empty while the stream is stationary."""
    onset_row: int = 0
    last_alarm_row: int = -TRANSITION_ROWS
    """Of the last alarm that tracking did not account for."""
    last_tracked_alarm_row: int = -TRANSITION_ROWS
    """Of the last alarm that was only about the displacement of tracked clusters."""
    novelty_onset_row: int = -TRANSITION_ROWS
    """The onset of the last change that brought novel rows."""
    alarm_centroids: RowSample = field(default_factory=RowSample.create_empty)
    """The centroids at earlier alarms. See `attribute_drift`."""

    def add_score(self, score: float, row: int) -> tuple[DriftDetector, bool]:
        """Return the detector after the tick ending at `row`, and whether it raises or extends an alarm."""
        if score >= SUSPECT_SCORE and row - self.last_alarm_row == TICK_ROWS:
            return self, True
        if score < (PAGE_HINKLEY_DELTA if self.suspect_scores else SUSPECT_SCORE):
            return replace(self, suspect_scores=()), False
        onset_row = self.onset_row if self.suspect_scores else row - TICK_ROWS
        scores = (*self.suspect_scores[-BASELINE_TICKS:], score)
        excess = sum(scores) - PAGE_HINKLEY_DELTA * len(scores)
        # The kernel retains every row after the first suspect tick, so attribution needs a second one.
        is_alarm = len(scores) >= 2 and excess > PAGE_HINKLEY_THRESHOLD and _run_page_hinkley(scores)
        return replace(self, suspect_scores=() if is_alarm else scores, onset_row=onset_row), is_alarm

    def record_alarm(self, row: int, *, is_tracked: bool) -> tuple[DriftDetector, bool]:
        """Return the detector after an alarm at `row`, and whether that starts a new event.

        An untracked alarm ignores earlier tracked ones, so that a jump is reported during gradual drift.
        """
        if is_tracked:
            is_new_event = row - max(self.last_alarm_row, self.last_tracked_alarm_row) >= TRANSITION_ROWS
            return replace(self, last_tracked_alarm_row=row), is_new_event
        return replace(self, last_alarm_row=row), row - self.last_alarm_row >= MIN_EVENT_INTERVAL_ROWS

    def record_novelty_onset(self, scores: DriftScores) -> DriftDetector:
        """Return the detector with this alarm's onset as `novelty_onset_row`, if novelty newly raised it."""
        is_new = self.onset_row - self.novelty_onset_row >= MIN_EVENT_INTERVAL_ROWS
        return (
            replace(self, novelty_onset_row=self.onset_row)
            if is_new and scores.novelty >= SUSPECT_SCORE
            else self
        )


def is_tracked_movement(scores: DriftScores) -> bool:
    """Return whether an alarm is only about clusters whose landmarks have already moved with them."""
    return max(scores.novelty, scores.loss, scores.share) < min(SUSPECT_SCORE, scores.displacement)


def _run_page_hinkley(scores: tuple[float, ...]) -> bool:
    from river.drift import PageHinkley  # Slow to import, and a stationary stream seldom needs it.

    test = PageHinkley(delta=PAGE_HINKLEY_DELTA, threshold=PAGE_HINKLEY_THRESHOLD, mode="up")
    for score in (0.0,) * BASELINE_TICKS + scores:
        test.update(score)
        if test.drift_detected:
            return True
    return False
