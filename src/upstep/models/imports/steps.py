"""Follow each input through scikit-learn's steps, to learn whether it ends as a line, bins or categories."""

import warnings
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from upstep.errors import ModelError
from upstep.models.imports.originals import as_input, is_missing

_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)
_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)
FAR = 2.0**60  # a slope measured over this distance keeps every digit


@dataclass
class Input:
    """What the steps do with one of the model's inputs."""

    name: str
    linear: bool = False
    edges: list[float] = field(default_factory=list)  # to within rounding
    binned: bool = False
    levels: list[Any] | None = None
    objects: bool = False  # an encoder was fitted on objects, and may take nothing else
    markers: list[Any] = field(default_factory=list)  # values that an imputer or encoder takes for missing

    @property
    def used(self) -> bool:
        return self.linear or self.binned or self.levels is not None or bool(self.markers)

    def inside(self) -> np.ndarray:
        """Return an ordinary value well inside each bin, or just one if there are no bins."""
        edges = np.unique(self.edges)
        ends = np.concatenate([edges[:1] - 1 - np.abs(edges[:1]), edges, edges[-1:] + 1 + np.abs(edges[-1:])])
        if len(edges):
            return np.maximum(ends[:-1] + 0.381966 * np.diff(ends), np.nextafter(ends[:-1], np.inf))
        codes = [marker for marker in self.markers if not is_missing(marker)]
        return np.array([next(value for value in count() if value not in codes)], float)


@dataclass(frozen=True)
class _Flow:
    """A column between two steps that is still `scale · input + shift`. Any other column is None."""

    source: Input
    scale: float = 1.0
    shift: float = 0.0


_Columns = list[_Flow | None]


def trace(model: Any, inputs: list[Input], classifier: Any) -> None:
    """Note on each input what the steps before the classifier do with it."""
    _follow(model, [_Flow(source) for source in inputs], classifier)


def _follow(step: Any, columns: _Columns, classifier: Any) -> _Columns:
    """Note what a step does to each input, and return the columns that come out of it."""
    flows = [(place, flow) for place, flow in enumerate(columns) if flow is not None]
    if step is classifier:
        for _, flow in flows:
            flow.source.linear = True
        return []
    if step is None or isinstance(step, str):
        return [] if step == "drop" else columns
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            columns = _follow(inner, columns, classifier)
        return columns
    if isinstance(step, ColumnTransformer):
        picks = ((inner, _pick(step, selection, len(columns))) for _, inner, selection in step.transformers_)
        parts = [
            _follow(inner, [columns[p] for p in places], classifier) for inner, places in picks if places
        ]
        return _unweighted([column for part in parts for column in part], step)
    if isinstance(step, FeatureUnion):
        return _unweighted(
            [c for _, inner in step.transformer_list for c in _follow(inner, columns, classifier)], step
        )
    if isinstance(step, preprocessing.FunctionTransformer) and step.func is None:
        return columns
    if isinstance(step, SelectorMixin):
        return [columns[place] for place in step.get_support(indices=True)]
    if isinstance(step, _SCALERS) and not getattr(step, "clip", False):
        cells = [np.array([0, FAR])] * len(columns)
        shifts, ends = np.asarray(step.transform(as_input(cells, getattr(step, "feature_names_in_", None))))
        scales = (ends - shifts) / FAR
        return [
            f and replace(f, scale=f.scale * a, shift=f.shift * a + b)
            for f, a, b in zip(columns, scales, shifts, strict=True)
        ]
    if isinstance(step, SimpleImputer | MissingIndicator):
        return _impute(step, columns)
    if isinstance(step, preprocessing.KBinsDiscretizer | preprocessing.Binarizer):
        for place, flow in flows:
            ends = (
                [step.threshold]
                if isinstance(step, preprocessing.Binarizer)
                else np.nextafter(step.bin_edges_[place][1:-1].astype(float), -np.inf)
            )
            flow.source.edges += [float((end - flow.shift) / flow.scale) for end in ends]
            flow.source.binned = True
        return [None] * len(step.get_feature_names_out())
    if isinstance(step, _ENCODERS) and all(flow == _Flow(flow.source) for _, flow in flows):
        for place, flow in flows:
            known = list(step.categories_[place])
            flow.source.markers += [level for level in known if is_missing(level)]
            levels = [*(flow.source.levels or ()), *(level for level in known if not is_missing(level))]
            flow.source.objects |= step.categories_[place].dtype == object
            flow.source.levels = list(dict.fromkeys(levels))
        return [None] * len(step.get_feature_names_out())
    raise ModelError(
        f"the step {type(step).__name__} is not supported as it is set up. upstep reads scalers that do not "
        "clip, SimpleImputer, encoders of unscaled columns, KBinsDiscretizer, Binarizer and feature "
        "selectors."
    )


def _unweighted(columns: _Columns, step: Any) -> _Columns:
    if step.transformer_weights:
        raise ModelError(f"{type(step).__name__} with transformer_weights is not supported.")
    return columns


def _pick(step: ColumnTransformer, selection: Any, width: int) -> list[int]:
    names = list(getattr(step, "feature_names_in_", ()))
    if isinstance(selection, slice) and (isinstance(selection.start, str) or isinstance(selection.stop, str)):
        start = selection.start and names.index(selection.start)
        stop = selection.stop and names.index(selection.stop) + 1
        selection = slice(start, stop)
    if not isinstance(selection, slice):
        # scikit-learn 1.6 warns that the remainder's positions will become names. Both are read here.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            items = np.atleast_1d(selection)
        selection = [names.index(item) if isinstance(item, str) else item for item in items]
    return np.arange(width)[selection].tolist() if selection else []


def _impute(step: SimpleImputer | MissingIndicator, columns: _Columns) -> _Columns:
    for flow in filter(None, columns):
        if not is_missing(step.missing_values) and flow != _Flow(flow.source):
            raise ModelError(
                f"{type(step).__name__} of the code {step.missing_values!r} must come before any scaler."
            )
        flow.source.markers.append(step.missing_values)
    if isinstance(step, SimpleImputer):
        kept = [
            c
            for c, fill in zip(columns, step.statistics_, strict=True)
            if fill == fill or step.keep_empty_features
        ]
        return kept + [None] * (len(step.get_feature_names_out()) - len(kept))
    return [None] * len(step.get_feature_names_out())
