"""Format numbers, stored paths, and users' policies under the old contract."""

import copy
import importlib.resources
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_array_equal, assert_equal
from sklearn.naive_bayes import GaussianNB

import credal_sklearn
from credal_sklearn import SelectiveClassifier, _migrations
from credal_sklearn._utils.storage import FORMAT
from credal_sklearn.policies import Certificate, Coverage, Policy, Shortlist
from credal_sklearn.predictions import Decisions
from tests.releases.store import behaviour, make_data, make_objects, public_signatures


def opened(cls, state):
    obj = cls.__new__(cls)
    obj.__setstate__(state)
    return obj


@pytest.fixture(scope="module")
def objects():
    return make_objects(*make_data()[:3])


@pytest.mark.xdist_group("objects")
def test_all_that_a_release_stores_goes_through_skops(objects):
    *_, X_new, y_new = make_data()
    stored = skops.io.dumps(objects)
    loaded = skops.io.loads(stored, skops.io.get_untrusted_types(data=stored))
    for name in objects:
        found, expected = (behaviour(name, o, X_new, y_new) for o in (loaded, objects))
        assert_equal(found, expected, err_msg=name)


@pytest.mark.xdist_group("objects")
def test_every_stored_object_has_the_format_and_refuses_a_later_one(objects):
    for name, obj in objects.items():
        if name != "search":  # scikit-learn's own
            state = obj.__getstate__()
            assert state["_format"] == FORMAT, name
            assert not hasattr(copy.copy(obj), "_format")
            message = f"{type(obj).__name__} was stored in format {FORMAT + 1}"
            with pytest.raises(ValueError, match=message):
                opened(type(obj), state | {"_format": FORMAT + 1})


def test_public_names_pickle_under_public_paths():
    for path in public_signatures():
        module, _, name = path.partition(":")
        if "." not in name:
            thing = getattr(importlib.import_module(module), name)
            assert "._" not in thing.__module__, path
            assert pickle.loads(pickle.dumps(thing)) is thing


def test_an_old_path_is_found_before_the_package_is_imported():
    stored = b"ccredal_sklearn._tables.encoder\nTableEncoder\n."
    code = f"import pickle; assert pickle.loads({stored!r}).__name__ == 'TableEncoder'"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("path", _migrations._MOVED)
def test_an_old_path_hides_no_module_of_today(path):
    module = sys.modules[f"{credal_sklearn.__name__}.{path.rpartition('.')[0]}"]
    file = "/".join(module.__name__.split(".")[1:]) + ".py"
    files = importlib.resources.files(credal_sklearn)
    exists = (files / file).is_file() or (files / file[:-3] / "__init__.py").is_file()
    assert hasattr(module, "__file__") == exists


@pytest.mark.parametrize(
    ("given", "exact"),
    [({"exact": True}, True), ({"exact": np.False_}, False), ({}, False)],
)
def test_a_stored_plain_dict_keeps_its_words_and_its_verdict(given, exact):
    stored = {"promise": "Mine.", "n": np.int64(3)} | given
    certificate = _migrations.policies._from_plain_dict(stored)
    assert (certificate["promise"], certificate["exact"]) == ("Mine.", exact)
    assert bool(certificate["caveats"]) is not exact
    assert Certificate(json.loads(json.dumps(certificate))) == certificate


class OwnDecide(Policy):
    """As 0.3.0 allowed: its own decide, no lists, and a plain dict."""

    def decide(self, predictions):
        return Decisions(
            predictions.labels, predictions.uncertainty > self.limit_, None
        )


def stored_own_policy(with_novelty=False):
    certificate = {"promise": "Few are wrong.", "exact": True}
    state = {"limit_": 0.2, "certificate_": certificate}
    state["_with_must_refer"] = with_novelty
    return opened(OwnDecide, state)


def test_a_stored_policy_with_its_own_decide_answers_and_obeys_novelty(data):
    X, y, X_new = data
    model = SelectiveClassifier(GaussianNB(), threshold=0.2, novelty=0.1).fit(X, y)
    policy = stored_own_policy(with_novelty=True)
    old = opened(SelectiveClassifier, vars(model) | {"fitted_policy_": policy})
    X_new = np.r_[X_new, X_new[:5] + 30]
    for found in old, pickle.loads(pickle.dumps(old)):
        assert_array_equal(
            found.decide(X_new).label_sets, model.decide(X_new).label_sets
        )
        assert "referred by OwnDecide" in found.explain(X_new)["reason"]
        assert found.certificate_["promise"] == "Few are wrong."
        assert found.certificate_["exact"]
    old.fitted_policy_.policy_.limit_ = 1
    assert not old.certificate_["exact"]


def test_such_a_policy_answers_inside_a_stored_shortlist(data):
    found = credal_sklearn.predict_details(GaussianNB().fit(*data[:2]), data[0])
    lists = Shortlist(Coverage(0.5), 0.8).fit(found, data[1])
    old = opened(Shortlist, vars(lists) | {"policy_": stored_own_policy()})
    assert_array_equal(old.decide(found).abstained, found.uncertainty > 0.2)
    # The seal was for another inner policy, and sealing again does not hide that.
    assert "policy has been changed" in old.certificate_["caveats"][0]


def test_entries_that_a_user_added_to_a_stored_certificate_stay(data):
    model = SelectiveClassifier(GaussianNB(), risk=0.5, random_state=0).fit(*data[:2])
    signed = model.certificate_ | {"signed": "by the board"}
    old = opened(SelectiveClassifier, vars(model) | {"_certificate": signed})
    assert old.certificate_ == signed
