"""The scikit-learn transformer that takes the site out of a table."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from unbraid.core.errors import UnbraidError, log, some_of, suggestion, warn
from unbraid.data.dataset import MISSING, Categories
from unbraid.data.targets import as_numbers, looks_continuous
from unbraid.harmonizing.harmonization import MIN_NEW_ROWS, Harmonization, check_way
from unbraid.pipeline.data_file import DataFile
from unbraid.pipeline.in_memory import as_one_column
from unbraid.readers.arrays import as_categories
from unbraid.readers.columns.column_types import are_codes, is_id_name
from unbraid.readers.columns.covariates import covariates_from
from unbraid.readers.frames import warn_of_order

Names = str | int | Sequence[str | int] | None


class Harmonizer(TransformerMixin, BaseEstimator):
    """Takes the site out of a table of numbers, and leaves the rest. It is fitted to some rows and
    applied to others, so in a Pipeline cross-validation does not leak.

    A DataFrame comes back as one. Columns of words, ids, and categories written as numbers are
    untouched, and gaps stay gaps.

    Args:
        method: "default", or "combat" for the result of neuroCombat.
        to: the site whose style every row gets. By default it is that of the average site.
        site_columns: the column of X, or the columns, to take as `sites`. They are dropped from
            the result. This works with any scorer, and needs no metadata routing. An array's
            columns go by their numbers.
        covariate_columns: the columns of X to take as `covariates`. They stay as they are.

    Examples:
        >>> import numpy as np, unbraid
        >>> rng = np.random.default_rng(0)
        >>> site, age = rng.integers(2, size=400), rng.uniform(20, 80, 400)
        >>> X = rng.normal(size=(400, 5)) + 3 * site[:, None] - age[:, None] / 20
        >>> model = unbraid.Harmonizer().fit(X[:300], sites=site[:300], covariates=age[:300])
        >>> new = model.transform(X[300:], sites=site[300:]).mean(1)
        >>> bool(abs(np.corrcoef(new, site[300:])[0, 1]) < 0.2 < -np.corrcoef(new, age[300:])[0, 1])
        True
    """

    # Routing never hands `transform` the covariates, since in a test fold they may be the answer.
    __metadata_request__fit = {"sites": True, "covariates": True}
    __metadata_request__transform = {"sites": True, "covariates": UNUSED}

    def __init__(
        self,
        method: str = "default",
        *,
        to: Any = None,
        site_columns: Names = None,
        covariate_columns: Names = None,
    ) -> None:
        self.method = method
        self.to = to
        self.site_columns = site_columns
        self.covariate_columns = covariate_columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None, *, sites: Any = None, covariates: Any = None) -> Self:
        """Learns what each site does to the columns.

        Args:
            X: a DataFrame, or an array (N, F).
            y: (N,) classes, or a number such as age. The default method keeps it as it does a
                covariate, and lets a site change each class in its own way. ComBat ignores it.
            sites: (N,) each row's site, or (N, S) columns that together make it.
            covariates: real variation to keep: a DataFrame, or an array (N,) or (N, C). Text and
                pandas' categorical columns are categories, and numbers are numbers.

        Returns:
            The fitted transformer itself.
        """
        check_way(self.method)
        warn_of_order(X, y=y, sites=sites, covariates=covariates)
        table = self._table(X, reset=True)
        known, given = self._sites(table, sites), self._covariates(table, covariates)
        others = {*given, *map(str, _listed(self.site_columns))}
        self.columns_ = np.flatnonzero([_is_measured(name, table[name], others) for name in table])
        if not len(self.columns_):
            raise UnbraidError("X has only words, ids and category codes. Give some measurements.")
        if stay := [
            name for name in table.columns.delete(self.columns_) if str(name) not in others
        ]:
            log.info(f"{some_of(stay)} hold words, ids or category codes, and stay as they are")
        labels = None if y is None else as_categories(y, "y", len(table))
        targets = None
        if labels and looks_continuous(labels):
            targets, labels = as_numbers(labels, "y"), None
        x = self._values(table)
        self._are_counts = ~((x < 0) | (x % 1 > 0)).any(0)
        self.fitted_ = Harmonization.fit(x, known, given, labels, targets)
        if self.to is not None:
            self.fitted_.number_of(self.to)
        for caveat in self.fitted_.caveats:
            warn(caveat)
        return self

    def adapt(self, X: Any, sites: Any = None, *, covariates: Any = None) -> Self:
        """Gives a copy that also knows the new sites among these rows.

        Args:
            X: rows with the columns of `fit`.
            sites: (N,) each row's site.
            covariates: as in `fit`. Without them, a new site keeps most of any shift that looks
                like their effect.

        Returns:
            Another fitted transformer, which treats every later row of such a site alike.
        """
        table, adapted = self._table(X), copy.copy(self)
        known, given = self._sites(table, sites), self._covariates(table, covariates)
        adapted.fitted_ = self._with_new_sites(self._values(table), known, given)
        return adapted

    def transform(self, X: Any, *, sites: Any = None, covariates: Any = None) -> Any:
        """The rows without their site. A new site is estimated from its rows here, as by `adapt`.

        Args:
            X: rows with the columns of `fit`.
            sites: (N,) each row's site.
            covariates: as in `fit`. Only ComBat, and the estimate of a new site, read them.

        Returns:
            A table like X, with new numbers.
        """
        warn_of_order(X, sites=sites, covariates=covariates)
        table = self._table(X)
        x, known = self._values(table), self._sites(table, sites)
        fitted = self._with_new_sites(x, known, given := self._covariates(table, covariates))
        numbers = known.matched_to(fitted.sites).numbers
        rows = np.flatnonzero(numbers != MISSING)
        given = {name: values[rows] for name, values in given.items()}
        x[rows] = fitted.transform(
            x[rows], numbers[rows], given, self.method, self.to, self._are_counts
        )
        result = table.copy()
        result.isetitem(self.columns_, x)
        result = result.drop(columns=_listed(self.site_columns))
        return result if hasattr(X, "columns") else result.to_numpy()

    def fit_transform(
        self, X: Any, y: Any = None, *, sites: Any = None, covariates: Any = None
    ) -> Any:
        """Fits, and then transforms the same rows.

        Args:
            X: a DataFrame, or an array (N, F).
            y: as in `fit`.
            sites: as in `fit`.
            covariates: as in `fit`.
        """
        known = {"sites": sites, "covariates": covariates}
        return self.fit(X, y, **known).transform(X, **known)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The columns of the result.

        Args:
            input_features: the names of an array's columns.
        """
        check_is_fitted(self, "fitted_")
        usual = (
            [f"x{n}" for n in range(self.n_features_in_)]
            if input_features is None
            else input_features
        )
        names = getattr(self, "feature_names_in_", usual)
        known = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return np.array(names, object)[[name not in _listed(self.site_columns) for name in known]]

    def _table(self, X: Any, reset: bool = False) -> pandas.DataFrame:
        if not reset:
            check_is_fitted(self, "fitted_")
        if hasattr(X, "obs") or isinstance(X, DataFile):
            raise UnbraidError(
                "Harmonizer takes a DataFrame, such as adata.to_df(). For a file, run `unbraid "
                "harmonize`."
            )
        if not hasattr(X, "columns"):
            X = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan")
        validate_data(self, X, reset=reset, skip_check_array=True)
        table = X.to_pandas() if hasattr(X, "to_pandas") else pandas.DataFrame(X)
        for name in (*_listed(self.site_columns), *_listed(self.covariate_columns)):
            if name not in table:
                raise UnbraidError(
                    f"X has no column {name!r}. {suggestion(str(name), map(str, table))}"
                )
        return table

    def _values(self, table: pandas.DataFrame) -> np.ndarray:
        x = table.iloc[:, self.columns_].to_numpy(np.float64, copy=True, na_value=np.nan)
        for row, place in np.argwhere(np.isinf(x))[:1]:
            name = table.columns[self.columns_[place]]
            raise UnbraidError(f"Row {row} is infinite in the column {name!r}. Make it NaN.")
        return x

    def _sites(self, table: pandas.DataFrame, sites: Any) -> Categories:
        sites = table[names] if (names := _listed(self.site_columns)) else sites
        if sites is None:
            raise UnbraidError(
                "Harmonizer needs each row's site. Pass sites=, which in a Pipeline takes metadata "
                "routing and the default scorer, or name a column of X with site_columns=."
            )
        known = as_categories(as_one_column(sites, len(table)), "sites", len(table))
        for row in np.flatnonzero(known.numbers == MISSING)[:1]:
            raise UnbraidError(f"Row {row} has no site. Fill it in, if need be with 'unknown'.")
        return known

    def _covariates(self, table: pandas.DataFrame, covariates: Any) -> dict[str, np.ndarray]:
        names = _listed(self.covariate_columns)
        return covariates_from(table[names] if names else covariates, len(table))

    def _with_new_sites(
        self, x: np.ndarray, sites: Categories, covariates: dict[str, np.ndarray]
    ) -> Harmonization:
        fitted = self.fitted_
        if covariates and set(covariates) != (
            wanted := {one.name for one in fitted.named_covariates}
        ):
            raise UnbraidError(
                f"The covariates are {some_of(covariates)}, but in fit they were "
                f"{some_of(sorted(wanted)) or 'none'}. Give the same, in the same form."
            )
        for name in fitted.unknown(sites):
            if (at := sites.numbers == sites.names.index(name)).sum() < MIN_NEW_ROWS:
                warn(
                    f"The new site {name!r} has under {MIN_NEW_ROWS} rows, which stay as they are."
                )
            else:
                log.info(f"Estimating the new site {name!r} from its {at.sum():,} rows")
                fitted = fitted.with_site(name, x[at], {k: v[at] for k, v in covariates.items()})
        return fitted


def _listed(names: Names) -> list[Any]:
    return [] if names is None else [names] if isinstance(names, str | int) else list(names)


def _is_measured(name: Any, column: pandas.Series, others: set[str]) -> bool:
    if column.dtype.kind not in "iuf" or str(name) in others or is_id_name(str(name)):
        return False
    values = np.unique(column.dropna())
    return len(values) > 2 and not are_codes(not (values % 1).any(), values[0], values[-1])
