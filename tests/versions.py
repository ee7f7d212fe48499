"""How the supported versions of scikit-learn differ. The package asks for none."""

import sklearn
from sklearn.ensemble import RandomForestClassifier

MINOR = ".".join(sklearn.__version__.split(".")[:2])

# Whether weights decide which rows a tree draws. In older versions, rows are drawn
# evenly and the weights scale their counts.
_FOREST = RandomForestClassifier(1, random_state=0)
_FOREST.fit([[0]] * 50, [0, 1] * 25, sample_weight=[1e6] + [1] * 49)
WEIGHTS_DRAW = not _FOREST.estimators_samples_[0].any()

HAS_CATEGORICAL = "categorical_features" in _FOREST.get_params()

# 1.7.0 fails to show any estimator with an array parameter as HTML, even its own.
SHOWS_ARRAYS = sklearn.__version__ != "1.7.0"
