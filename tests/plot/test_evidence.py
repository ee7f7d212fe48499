import pytest
from numpy.testing import assert_allclose

from credal_sklearn.monitoring import RiskMonitor, ShiftMonitor
from credal_sklearn.plot import EvidenceDisplay


def test_two_monitors_on_one_axes():
    quiet = ShiftMonitor(confidence=0.99).fit(range(50)).update(range(50))
    first = EvidenceDisplay.from_monitor(quiet, name="_$x$", curve_kwargs={"lw": 4})
    assert_allclose(first.line_.get_data(), quiet.history_)
    assert_allclose(first.threshold_line_.get_ydata(), 100)
    assert first.alarm_line_ is None
    assert first.line_.get_linewidth() == 4

    loud = RiskMonitor(0.01).update([False] * 100 + [True] * 5000)
    second = EvidenceDisplay.from_monitor(loud, ax=first.ax_)
    assert second.alarm_line_.get_xdata()[0] == loud.alarm_at_ + 1
    assert 20 < second.ax_.get_ylim()[1] < 1e6
    second.figure_.canvas.draw()
    text = second.ax_.get_legend().get_texts()[0]
    assert (text.get_text(), text.get_parse_math()) == ("_$x$", False)


def test_nothing_to_draw():
    with pytest.raises(ValueError, match="has seen rows"):
        EvidenceDisplay.from_monitor(RiskMonitor(0.1))
