"""A linear model as a pipeline that needs scikit-learn and pandas, and nothing of fedbatch.

Its steps are therefore those libraries' own functions, and tidy a table as `clients/data` does.
"""

import re
import unicodedata
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures
from sklearn.utils import check_array

from clients.data.preparation import Preparation
from clients.data.rows import MISSING, NO_NUMBER, NO_VALUE
from clients.data.spellings import plain
from clients.support.arrays import Floats
from fedbatch.api.coefficients import LinearModel

_MOST_PRODUCTS = 5_000_000
_SPARE_SIGNS = (
    {r"\s+": " "},
    {r"^\+?(-?)0*([0-9]+?)(?:\.([0-9]*?)0*)?$": r"\1\2.\3"},
    {r"(?<=\S) ?\.$": ""},
)
"""The replacements that leave a value's normal form, in turn."""
_READ_AS_GAPS = {"na", "none", "null", "n/a", "nan"}
"""Words that pandas reads as gaps, and that may be categories."""


def pipeline_of(model: LinearModel, client: int | None) -> Pipeline:
    """Return the pipeline of one client's model, or else one that picks the model by each row's client."""
    prepared, own = model.prepared, 0 if client is None else client + 1
    weights, intercepts = model.weights[own], model.intercepts[own]
    branches = _features(model)
    if not (model.clients and client is None):
        steps = [*_named(model), make_union(*branches)]
    else:
        strangers = "ignore" if model.clients.serves_others else "error"
        branches.append(
            _categories(_label(prepared.client, prepared), model.clients.names, prepared, strangers)
        )
        weights, intercepts = _by_client(model)
        products = PolynomialFeatures(interaction_only=True, include_bias=False)
        width = model.weights.shape[1] + len(model.clients.names)
        steps = [*_named(model), make_union(*branches), products.fit(np.zeros((1, width)))]
    estimator = LogisticRegression() if prepared.classes else LinearRegression()
    estimator.n_features_in_ = len(weights)
    if classes := prepared.classes:
        estimator.classes_ = _as_pandas_reads(classes)
        estimator.coef_, estimator.intercept_ = weights.T.copy(), intercepts.copy()
    else:
        estimator.coef_, estimator.intercept_ = weights[:, 0].copy(), float(intercepts[0])
    return make_pipeline(*steps, estimator)


def _as_pandas_reads(classes: list[Any]) -> Any:
    if all(isinstance(label, float) and label.is_integer() for label in classes):
        return np.array(classes, np.int64)
    words = [str(label).lower() for label in classes]
    return np.array(words) == "true" if sorted(words) == ["false", "true"] else np.array(classes)


def picks_by_row(model: LinearModel) -> bool:
    """Return whether one pipeline can hold all the clients' models."""
    width = sum(model.weights.shape[:2])
    return bool(model.prepared.client) and width**2 / 2 <= _MOST_PRODUCTS


def _by_client(model: LinearModel) -> tuple[Floats, Floats]:
    """Return the coefficients of the features, of the clients' indicators, and of the products of any two."""
    shared, first = model.weights[0], model.intercepts[0]
    features, clients = len(shared), len(model.weights) - 1
    left, right = np.triu_indices(features + clients, 1)
    crossed = (left < features) & (right >= features)
    products = np.zeros((len(left), shared.shape[1]))
    products[crossed] = (model.weights[1:] - shared)[right[crossed] - features, left[crossed]]
    return np.vstack([shared, model.intercepts[1:] - first, products]), first


def _is_table(model: LinearModel) -> bool:
    return bool(model.prepared.names or model.prepared.categories)


def _named(model: LinearModel) -> list[Any]:
    """Return the steps after which a table's headings are plain text."""
    tidying = (str, str.strip, *[str.casefold] * _ignores_case(model.prepared))
    return [_step(pd.DataFrame.rename, columns=f) for f in tidying if _is_table(model)]


def _ignores_case(prepared: Preparation) -> bool:
    headings = {
        *prepared.names,
        *prepared.categories,
        *prepared.left_out,
        prepared.client,
        prepared.target,
    }
    return len({name.casefold() for name in headings}) == len(headings)


def _label(name: str, prepared: Preparation) -> str:
    """Return a column's heading in pandas, which counts from 0 where a table has no header."""
    if not prepared.has_header:
        return str(int(name) - 1)
    return name.casefold() if _ignores_case(prepared) else name


def _features(model: LinearModel) -> list[Any]:
    prepared, branches = model.prepared, []
    labels = [_label(name, prepared) for name in prepared.names]
    if model.numbers:
        filled = [SimpleImputer().fit([prepared.fill])] if prepared.fill else []
        branches.append(make_pipeline(*_numbers(labels, slice(None), prepared), *filled))
    if places := prepared.indicators:
        gaps = MissingIndicator(features="all").fit(np.zeros((1, len(places))))
        branches.append(make_pipeline(*_numbers(labels, places, prepared), gaps))
    for name, values in prepared.categories.items():
        branches.append(_categories(_label(name, prepared), values, prepared, "ignore"))
    return branches


def _numbers(labels: list[str], places: Any, prepared: Preparation) -> list[Any]:
    """Return the steps that give some numeric columns as an array, with NaN for each gap."""
    if not labels:  # they go by position
        as_array = _step(check_array, accept_sparse="csr", ensure_all_finite=False)
        return [as_array, _step(itemgetter((slice(None), places)))]
    listed = prepared.reading.get("na_values") or ()
    words = "|".join(map(re.escape, [*MISSING, *NO_VALUE, *listed]))
    codes = pd.to_numeric(pd.Series(listed, dtype=object), errors="coerce").dropna()
    return [
        _step(itemgetter(np.array(labels)[places].tolist())),
        _step(pd.DataFrame.astype, dtype="string"),
        _step(pd.DataFrame.replace, regex={rf"(?i)^\s*(?:{words}|{NO_NUMBER})\s*$": "nan"}),
        _step(pd.DataFrame.to_numpy, dtype=object, na_value="nan"),
        _step(np.asarray, dtype=float),
        _step(pd.DataFrame),
        _step(pd.DataFrame.replace, to_replace=[np.inf, *codes], value=np.nan),
        _step(np.asarray),
    ]


def _categories(label: str, values: list[str], prepared: Preparation, strangers: str) -> Pipeline:
    """Return the steps that give a column of 0 and 1 for each value, however it is spelled."""
    steps = [
        _step(itemgetter([label])),
        _step(pd.DataFrame.astype, dtype="string"),
        _step(pd.DataFrame.fillna, value=""),
        _step(pd.DataFrame.map, func=str.strip),
    ]
    if len(set(map(plain, values))) == len(values):
        tidying = (partial(unicodedata.normalize, "NFKC"), str.casefold)
        steps += [_step(pd.DataFrame.map, func=function) for function in tidying]
        steps += [_step(pd.DataFrame.replace, regex=signs) for signs in _SPARE_SIGNS]
    known = make_pipeline(*steps).transform(pd.DataFrame({label: values}))[label].tolist()
    # In a column without gaps, one that pandas finds is the category that it has taken for one.
    alike = [value for value in known if value.lower() in _READ_AS_GAPS]
    gap = alike[0] if len(alike) == 1 and "" not in known else ""
    listed = map(plain, prepared.reading.get("na_values") or ())
    steps.append(
        _step(pd.DataFrame.replace, to_replace=sorted({*MISSING, *listed} - set(known)), value=gap)
    )
    encoder = OneHotEncoder(categories=[known], handle_unknown=strangers)
    return make_pipeline(*steps, encoder.fit(pd.DataFrame({label: known})))


def _step(function: Any, **keywords: Any) -> FunctionTransformer:
    return FunctionTransformer(function, kw_args=keywords)
