import pytest
from numpy.testing import assert_array_equal

from credal_sklearn.plot import MenuDisplay
from credal_sklearn.policies import RiskMenu
from tests.policies.population import make_population


def test_the_levels_stand_over_the_curve():
    logged, y = make_population(2000)
    menu = RiskMenu([0.1, 0.2]).fit(logged, y)
    display = MenuDisplay.from_menu(menu, chosen=0.2)
    answered = menu.table_["answered"]
    assert_array_equal(display.levels_.get_data(), [answered, [0.1, 0.2]])
    assert_array_equal(display.chosen_.get_xydata(), [[answered[1], 0.2]])
    assert_array_equal(display.line_.get_xydata()[-1], [1, (logged.labels != y).mean()])
    assert MenuDisplay.from_menu(menu).chosen_ is None
    with pytest.raises(ValueError, match="chosen must be one of the levels"):
        MenuDisplay.from_menu(menu, chosen=0.3)
    with pytest.raises(TypeError, match="must be a fitted RiskMenu"):
        MenuDisplay.from_menu(menu.choose(0.1))
