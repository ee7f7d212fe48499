"""Free text is strange by its words."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from credal_sklearn import NoveltyScorer, SelectiveClassifier
from credal_sklearn._familiarity import words
from credal_sklearn._tables.columns import Column


def write(rng, subjects):
    """Half of each text's words are common to all subjects; both have a long tail."""
    return [
        " ".join(f"w{rng.choice([0, s + 1])}x{k}" for k in rng.zipf(1.4, 20))
        for s in subjects
    ]


def by_column(vectorizer):
    return make_column_transformer((vectorizer, "text"), remainder="passthrough")


@pytest.mark.parametrize(
    "steps",
    [
        [TfidfVectorizer()],
        [by_column(TfidfVectorizer(min_df=3))],
        [
            by_column(
                make_pipeline(HashingVectorizer(n_features=512), TfidfTransformer())
            )
        ],
        [FunctionTransformer(lambda X: X["text"]), CountVectorizer()],
    ],
)
def test_texts_on_another_subject_are_abstained_on(steps, rng):
    def rows(subjects):
        texts = write(rng, subjects)
        if isinstance(steps[0], TfidfVectorizer):
            return texts
        return pd.DataFrame({"x": rng.normal(size=len(texts)), "text": texts})

    y = np.arange(300) % 2
    pipeline = make_pipeline(*steps, LogisticRegression())
    model = SelectiveClassifier(pipeline, novelty=0.05, random_state=0).fit(rows(y), y)
    assert 0 < model.predict_abstention(rows(y)).mean() < 0.1
    assert model.predict_abstention(rows([7] * 100)).mean() > 0.7
    reasons = model.explain(rows([7] * 9))["reason"]
    assert any("has unusual words, of which" in str(reason) for reason in reasons)
    if np.ndim(rows(y)) == 1:
        assert any("data: the text has" in str(reason) for reason in reasons)


def test_the_vectorisers_own_words_count_even_if_it_is_frozen(rng):
    def genes(letters):
        return pd.DataFrame({"text": ["".join(rng.choice(letters, 30)) for _ in y]})

    y, triples = np.arange(60) % 2, CountVectorizer(analyzer="char", ngram_range=(3, 3))
    model = make_pipeline(by_column(triples), LogisticRegression()).fit(
        genes([*"acg"]), y
    )
    scorer = NoveltyScorer(FrozenEstimator(model)).fit(genes([*"acg"]), y)
    assert scorer.column_kinds_ == {"text": "text"}
    usual, odd = (scorer.transform(genes([*letters])) for letters in ("acg", "acgt"))
    assert np.median(odd) > np.quantile(usual, 0.9)


def test_surprise_against_a_plain_loop(rng):
    truth = np.arange(30) % 3
    known, new = write(rng, truth), [*write(rng, [0, 1, 5]), ""]
    hashed = [
        words.split_words(CountVectorizer(), Column(0, np.array(texts, dtype=object)))
        for texts in (known, new)
    ]
    found = words.measure_words(words.fit_vocabulary(hashed[0], truth), hashed[1])
    for text, surprise, unseen in zip(new, *found, strict=True):
        held = np.array([[w in t.split() for t in known] for w in {*text.split(" ")}])
        overall = held.mean(axis=1).clip(1e-6)
        chances = [overall + held[:, truth == k].mean(axis=1) for k in range(3)]
        assert_allclose(
            surprise, -np.log(np.array(chances) * 1e6).mean(1).max(), atol=1e-9
        )
        assert_allclose(unseen, np.mean(~held.any(axis=1)))


def test_a_vectoriser_of_characters_hides_no_new_subject(rng):
    words = ["".join(letters) for letters in rng.choice([*"abcd"], (400, 6))]
    ours, theirs = words[:100], [word for word in words if word not in words[:100]]
    texts = [" ".join(row) for row in rng.choice(ours, (300, 8))]
    others = [" ".join(row) for row in rng.choice(theirs, (50, 8))]
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3))
    scorer = NoveltyScorer(make_pipeline(vectorizer, LogisticRegression()))
    assert scorer.fit(texts, np.arange(300) % 2).transform(others).min() > 5
