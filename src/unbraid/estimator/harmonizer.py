"""The scikit-learn transformer that takes the site out of a table."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from unbraid.core.arguments import for_caller
from unbraid.core.errors import UnbraidError, log, some_of, suggestion, warn
from unbraid.data.dataset import MISSING, Categories
from unbraid.data.targets import as_numbers, looks_continuous
from unbraid.readers.arrays import as_categories
from unbraid.readers.columns.column_types import is_id_name
from unbraid.readers.columns.covariates import covariates_from, order_from
from unbraid.readers.frames import warn_of_order
from unbraid.readers.numbers import as_stored
from unbraid.sites.harmonizing.columns.judging import Told
from unbraid.sites.harmonizing.findings import kinds_line, value_caveats
from unbraid.sites.harmonizing.harmonization import Harmonization, check_method
from unbraid.sites.harmonizing.observations import TARGET, Observations
from unbraid.sites.harmonizing.preparing import kinds_of
from unbraid.sources.data_file import DataFile

Names = str | int | Sequence[str | int] | None


class Harmonizer(TransformerMixin, BaseEstimator):
    """A transformer that takes the site out of a table of numbers, and leaves the rest.

    It is fitted to some rows and applied to others, so in a Pipeline cross-validation does not
    leak.

    A DataFrame comes back as one. Columns of words, ids, and categories written as numbers are
    untouched. Gaps and zeros stay, counts stay whole, and no value leaves its column's range.

    Args:
        method: "default", or "combat" for the result of neuroCombat.
        to: the site whose style every row gets. By default it is that of the average site.
        site_columns: the column of X, or the columns, to take as `sites`. They are dropped from
            the result. This works with any scorer, and needs no metadata routing. An array's
            columns go by their numbers.
        covariate_columns: the columns of X to take as `covariates`. They stay as they are.
        kinds: what to take columns for, as in `{"age": "unchanged", "ENSG*": "counts"}`,
            or one kind for all. The kinds are "real", "positive", "fraction", "percentage",
            "counts", "composition" and "unchanged".
        missing_codes: the numbers that stand for a missing value, such as -99, or "none". They stay
            in the result. By default they are looked for.

    Attributes:
        kinds_: the kind that each column of numbers was taken for.
        findings_: what was kept, and what the check on unseen rows showed, in sentences.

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
    __metadata_request__fit = {"sites": True, "covariates": True, "subjects": True, "order": True}
    __metadata_request__transform = {"sites": True, "covariates": UNUSED, "order": True}

    def __init__(
        self,
        method: str = "default",
        *,
        to: Any = None,
        site_columns: Names = None,
        covariate_columns: Names = None,
        kinds: Mapping[Any, str] | str | None = None,
        missing_codes: Sequence[float] | float | str | None = None,
    ) -> None:
        self.method = method
        self.to = to
        self.site_columns = site_columns
        self.covariate_columns = covariate_columns
        self.kinds = kinds
        self.missing_codes = missing_codes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sites: Any = None,
        covariates: Any = None,
        subjects: Any = None,
        order: Any = None,
    ) -> Self:
        """Learns what each site does to the columns.

        Args:
            X: a DataFrame, or an array (N, F).
            y: (N,) classes, or a number such as age. Its effect is kept, as a covariate's is.
            sites: (N,) each row's site, or (N, S) columns that together make it, which may be
                crossed or nested.
            covariates: real variation to keep: a DataFrame, or an array (N,) or (N, C). Text and
                pandas' categorical columns are categories, and numbers are numbers.
            subjects: (N,) the person or sample that each row measures. Its rows count as one, and
                if they are from several sites, they show what those sites do.
            order: (N,) each row's place in its site's run, as a number or a time. Smooth drift
                with it is taken out.

        Returns:
            The fitted transformer itself.
        """
        check_method(self.method)
        warn_of_order(X, y=y, sites=sites, covariates=covariates, subjects=subjects, order=order)
        frame = self._table(X, reset=True)
        others = {*map(str, _listed(self.site_columns)), *self._covariates(frame, covariates)}
        others |= {str(order.name)} if hasattr(order, "name") else set()
        self.columns_ = np.flatnonzero([_is_measured(name, frame[name], others) for name in frame])
        names = [str(name) for name in frame.columns[self.columns_]]
        used = {*others, *names}
        if stay := [name for name in map(str, frame.columns) if name not in used]:
            log.info(f"{some_of(stay)} hold words or ids, and stay as they are")
        table = self._observations(frame, y, sites, covariates, subjects, order)
        named = {"*": self.kinds} if isinstance(self.kinds, str) else self.kinds or {}
        told = Told({str(name): kind for name, kind in named.items()}, self._codes)
        if not names or ((kinds := kinds_of(table, names, told)).names == "unchanged").all():
            raise UnbraidError("X has only words, ids and category codes. Give some measurements.")
        self.kinds_ = dict(zip(frame.columns[self.columns_], kinds.names.tolist(), strict=True))
        self.fitted_ = Harmonization.fit(table, kinds, 0 if self.method == "combat" else None)
        if self.to is not None:
            self.fitted_.number_of(self.to)
        fitted, lines, doubts = self.fitted_, list[str](), list[str]()
        if self.method == "default":
            lines, doubts = [kinds_line(kinds, names), *fitted.findings], [*fitted.doubts]
        self.findings_ = [*map(for_caller, lines + doubts)]
        for line in lines:
            log.info(line)
        caveats = value_caveats(table.x, table.sites, kinds, names)
        for caveat in (*caveats, *fitted.caveats, *doubts):
            warn(caveat)
        return self

    def adapt(
        self,
        X: Any,
        sites: Any = None,
        *,
        covariates: Any = None,
        subjects: Any = None,
        order: Any = None,
    ) -> Self:
        """Gives a copy that also knows the new sites among these rows, and any that has drifted.

        Args:
            X: rows with the columns of `fit`.
            sites: (N,) each row's site.
            covariates: as in `fit`. Without them, a new site keeps most of any shift that looks
                like their effect.
            subjects: as in `fit`. A new site is matched on those that `fit` saw at several sites,
                and on those that these rows show at a known site.
            order: as in `fit`.

        Returns:
            Another fitted transformer, which treats every later row of such a site alike.
        """
        warn_of_order(X, sites=sites, covariates=covariates, subjects=subjects, order=order)
        table = self._new_rows(self._table(X), None, sites, covariates, subjects, order)
        adapted = copy.copy(self)
        adapted.fitted_ = self.fitted_.with_sites(table)
        if self.method == "default":
            adapted.findings_ = [
                *self.findings_,
                *adapted.fitted_.findings[len(self.fitted_.findings) :],
            ]
        return adapted

    def transform(
        self, X: Any, *, sites: Any = None, covariates: Any = None, order: Any = None
    ) -> Any:
        """Takes the site out of the rows. A new site is estimated from them, as by `adapt`.

        Args:
            X: rows with the columns of `fit`.
            sites: (N,) each row's site.
            covariates: as in `fit`. Only ComBat, and the estimate of a new site, read them.
            order: as in `fit`. Without it, any drift is left in.

        Returns:
            A table like X, with new numbers.
        """
        warn_of_order(X, sites=sites, covariates=covariates, order=order)
        return self._transformed(X, None, sites, covariates, order)

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        sites: Any = None,
        covariates: Any = None,
        subjects: Any = None,
        order: Any = None,
    ) -> Any:
        """Fits, and then transforms the same rows. ComBat reads their `y` for that too.

        Args:
            X: a DataFrame, or an array (N, F).
            y: as in `fit`.
            sites: as in `fit`.
            covariates: as in `fit`.
            subjects: as in `fit`.
            order: as in `fit`.
        """
        self.fit(X, y, sites=sites, covariates=covariates, subjects=subjects, order=order)
        return self._transformed(X, y, sites, covariates, order)

    def _transformed(self, X: Any, y: Any, sites: Any, covariates: Any, order: Any) -> Any:
        frame = self._table(X)
        table, fitted = self._new_rows(frame, y, sites, covariates, None, order), self.fitted_
        if (new := table.sites.matched_to(fitted.sites).numbers == MISSING).any():
            log.info(f"Estimating the new site {some_of(table.sites[new].present)} from its rows")
            fitted = fitted.with_sites(table[new])
        numbers, x = table.sites.matched_to(fitted.sites).numbers, self._values(frame)
        known = table[rows := numbers != MISSING]
        moved = fitted.transform(
            known.x,
            numbers[rows],
            known.covariates,
            self.method,
            self.to,
            known.labels,
            known.order,
        )
        x[rows] = np.where(np.isnan(moved), x[rows], moved)
        changed = fitted.model.kinds.names != "unchanged"
        result, places = frame.copy(), self.columns_[changed]
        result.isetitem(places, x[:, changed])
        were_integers = [dtype.kind in "iu" for dtype in frame.dtypes.iloc[places]]
        whole = ~(x[:, changed] % 1 > 0).any(0) & were_integers
        if whole.any():  # a wider type than they had, since they may have grown
            integer = "Int64" if np.isnan(x[:, changed][:, whole]).any() else np.int64
            result.isetitem(places[whole], result.iloc[:, places[whole]].astype(integer))
        result = result.drop(columns=_listed(self.site_columns))
        return result if hasattr(X, "columns") else result.to_numpy()

    @property
    def site_effects_(self) -> pandas.DataFrame:
        """Gives the shift that the default method takes from each site, on each column's scale."""
        check_is_fitted(self, "fitted_")
        model = self.fitted_.model.gentler(self.fitted_.strength)
        shifts = [site.shift for site in model.sites]
        return pandas.DataFrame(shifts, self.fitted_.sites, list(self.kinds_))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Gives the names of the result's columns.

        Args:
            input_features: the names of an array's columns.
        """
        check_is_fitted(self, "fitted_")
        numbered = [f"x{n}" for n in range(self.n_features_in_)]
        usual = numbered if input_features is None else input_features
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
        known = _combined(sites, "sites", len(table))
        for row in np.flatnonzero(known.numbers == MISSING)[:1]:
            raise UnbraidError(f"Row {row} has no site. Fill it in, if need be with 'unknown'.")
        return known

    def _covariates(self, table: pandas.DataFrame, covariates: Any) -> dict[str, np.ndarray]:
        names = _listed(self.covariate_columns)
        return covariates_from(table[names] if names else covariates, len(table))

    @property
    def _codes(self) -> list[float] | None:
        if self.missing_codes is None:
            return None
        codes = np.atleast_1d(np.array(self.missing_codes, object))
        return [float(code) for code in codes if code != "none"]

    def _observations(
        self,
        frame: pandas.DataFrame,
        y: Any,
        sites: Any,
        covariates: Any,
        subjects: Any,
        order: Any,
    ) -> Observations:
        codes = as_stored(self._codes or [])
        given = self._covariates(frame, covariates)
        labels = None if y is None else as_categories(y, "y", len(frame))
        if labels and looks_continuous(labels):
            given[TARGET], labels = as_numbers(labels, "y"), None
        x = self._values(frame)
        for values in (x, *(v for v in given.values() if v.dtype.kind == "f")):
            values[np.isin(values, codes)] = np.nan
        who = None if subjects is None else _combined(subjects, "subjects", len(frame))
        places = order_from(order, len(frame))
        return Observations(x, self._sites(frame, sites), given, labels, who, places)

    def _new_rows(self, frame: pandas.DataFrame, *known: Any) -> Observations:
        table = self._observations(frame, *known)
        given = set(table.covariates) - {TARGET}
        wanted = {covariate.name for covariate in self.fitted_.named_covariates}
        if given and given != wanted:
            raise UnbraidError(
                f"The covariates are {some_of(sorted(given))}, but in fit they were "
                f"{some_of(sorted(wanted)) or 'none'}. Give the same, in the same form."
            )
        return table


def _combined(columns: Any, name: str, count: int) -> Categories:
    from unbraid.sources.in_memory import as_one_column  # and with it every reader of files

    return as_categories(as_one_column(columns, count), name, count)


def _listed(names: Names) -> list[Any]:
    return [] if names is None else [names] if isinstance(names, str | int) else list(names)


def _is_measured(name: Any, column: pandas.Series, others: set[str]) -> bool:
    return column.dtype.kind in "iuf" and str(name) not in others and not is_id_name(str(name))
