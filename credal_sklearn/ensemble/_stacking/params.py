"""A list of named estimators as a parameter: nested names, checks and routing."""

from typing import Any, Self

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from ..._utils.metadata import Metadata, route_by_name
from ..._utils.typing import Estimator, Floats


class NamedEstimatorsMixin(BaseEstimator):
    """Lets ``name`` and ``name__parameter`` reach into ``estimators``."""

    estimators: Any
    cv: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters of this estimator.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add each member under its name, and its parameters too.

        Returns
        -------
        dict
            The values, by name.
        """
        params = super().get_params(deep)
        for name, member in self._pairs() if deep else ():
            params.setdefault(name, member)
            if hasattr(member, "get_params"):
                params |= {f"{name}__{k}": v for k, v in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the parameters of this estimator.

        Parameters
        ----------
        **params : dict
            A member's name replaces it, and ``name__parameter`` changes it.

        Returns
        -------
        self
            This estimator.
        """
        self.estimators = params.pop("estimators", self.estimators)
        if any(name in params for name, _ in self._pairs()):
            self.estimators = [(n, params.pop(n, old)) for n, old in self._pairs()]
        return super().set_params(**params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how `fit` routes metadata to the members and to ``cv``.

        Returns
        -------
        MetadataRouter
            The routing.
        """
        fit = MethodMapping().add(caller="fit", callee="fit")
        split = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=self).add_self_request(self)
        # No member can be called cv, which is a parameter.
        return router.add(**self._members(), method_mapping=fit).add(
            cv=self.cv, method_mapping=split
        )

    def _pairs(self) -> list[tuple[str, Any]]:
        """List the named members; none if the parameter is invalid, as fit will say."""
        is_valid = isinstance(self.estimators, list | tuple) and all(
            isinstance(pair, list | tuple)
            and len(pair) == 2
            and isinstance(pair[0], str)
            for pair in self.estimators
        )
        return list(self.estimators) if is_valid else []

    def _members(self) -> dict[str, Estimator]:
        return {name: member for name, member in self._pairs() if member != "drop"}

    def _check_estimators(self) -> dict[str, Estimator]:
        """Check and return the user's members, or none for the default."""
        members = self._members()
        if self.estimators is not None and not members:
            raise ValueError(
                "estimators must be None, or a list of (name, classifier) with at "
                f"least one that is not dropped; got {self.estimators!r}."
            )
        names = [name for name, _ in self._pairs()]
        for name in names:
            if names.count(name) > 1 or "__" in name or name in self.get_params(False):
                raise ValueError(
                    "The names in estimators must differ from each other and from the "
                    f"parameters' names, and hold no '__'; got {name!r}."
                )
        for name, member in members.items():
            # A Pipeline or a search may learn that it has probabilities only in fit.
            if not hasattr(member, "fit") or isinstance(member, type):
                raise ValueError(
                    f"The member {name!r} must be a classifier with predict_proba; "
                    f"got {member!r}."
                )
        return members

    def _route(
        self, n_rows: int, weights: Floats | None, groups: Any, params: dict[str, Any]
    ) -> tuple[Metadata, dict[str, Metadata]]:
        """Share metadata among the splitter, the default members and the given ones."""
        weighted = {} if weights is None else {"sample_weight": weights}
        grouped = {} if groups is None else {"groups": groups}
        members = self._members()
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **weighted, **grouped, **params)
            own = {
                name: Metadata(n_rows, weights, routed[name].fit) for name in members
            }
            splitter = grouped | dict(routed.cv.split)
            return Metadata(n_rows, weights, weighted, {}, splitter), own
        if params:
            raise TypeError(
                f"fit got {sorted(params)}, which can reach a member only under "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        own = {
            name: route_by_name(member, n_rows, weights, grouped)
            for name, member in members.items()
        }
        return Metadata(n_rows, weights, weighted, {}, grouped), own
