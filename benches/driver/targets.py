"""Performance targets and their evaluation. For every metric, lower is better."""

from __future__ import annotations

from dataclasses import dataclass

from .implementations import Names, get_title
from .results import Results

# A ratio target is met if bobbin's median exceeds the value that the target allows by at most this.
TOLERANCE = 0.15


@dataclass(frozen=True)
class Comparison:
    metric: str
    subject: str
    actual: float
    baseline: str  # a title, or empty for a fixed limit
    reference: float  # the baseline's value, or the limit
    required_ratio: float | None  # None for a fixed limit

    @property
    def ratio(self) -> float:
        """Returns reference / actual, or 0 if actual is not positive, which is noise."""
        return max(self.reference, 0) / self.actual if self.actual > 0 else 0

    def is_met(self, tolerance: float = TOLERANCE) -> bool:
        if self.required_ratio is None:
            return self.actual <= self.reference
        return self.ratio * (1 + tolerance) >= self.required_ratio


@dataclass(frozen=True)
class RatioTarget:
    """The best median among `baselines` must be at least `ratio` times that of `subject`."""

    text: str
    ratio: float
    baselines: Names
    metric: str = "ns"
    subject: str = "bobbin-c"
    selection_metric: str | None = None  # selects the best baseline, instead of `metric`
    baseline_case: str | None = None  # supplies the baseline's value, instead of the same case

    def evaluate(self, results: Results, case: str) -> Comparison | None:
        baseline_case = self.baseline_case or case
        selection_metric = self.selection_metric or self.metric
        scores = [
            (score, name)
            for name in self.baselines
            if (score := results.get_median(baseline_case, name, selection_metric)) is not None
        ]
        if not scores:
            return None
        _, best = min(scores)
        actual = results.get_median(case, self.subject, self.metric)
        reference = results.get_median(baseline_case, best, self.metric)
        if actual is None or reference is None:
            return None
        baseline = "plain execute" if self.baseline_case else get_title(best)
        return Comparison(self.metric, self.subject, actual, baseline, reference, self.ratio)


@dataclass(frozen=True)
class LimitTarget:
    """The median of `metric` must not exceed `limit`."""

    text: str
    metric: str
    limit: float

    def evaluate(self, results: Results, case: str) -> Comparison | None:
        actual = results.get_median(case, "bobbin-c", self.metric)
        if actual is None:
            return None
        return Comparison(self.metric, "bobbin-c", actual, "", self.limit, None)


@dataclass(frozen=True)
class OverheadTarget:
    """The median time must not exceed that of `baseline_case` by more than `limit_ns`."""

    text: str
    baseline_case: str
    limit_ns: float

    def evaluate(self, results: Results, case: str) -> Comparison | None:
        actual, plain = (
            results.get_median(each, "bobbin-c", "ns") for each in (case, self.baseline_case)
        )
        if actual is None or plain is None:
            return None
        return Comparison("overhead_ns", "bobbin-c", actual - plain, "", self.limit_ns, None)


@dataclass(frozen=True)
class AnyTarget:
    """Met if any alternative is. Reports the alternative with the largest margin."""

    text: str
    alternatives: tuple[RatioTarget, ...]

    def evaluate(self, results: Results, case: str) -> Comparison | None:
        margins = [
            (comparison.ratio / alternative.ratio, comparison)
            for alternative in self.alternatives
            if (comparison := alternative.evaluate(results, case))
        ]
        return max(margins, key=lambda pair: pair[0])[1] if margins else None


Target = RatioTarget | LimitTarget | OverheadTarget | AnyTarget
