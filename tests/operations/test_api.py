"""`flrwatch.evaluate` and `flrwatch.predict` at their edges."""

from datetime import date

import numpy as np
import pytest
from support import MONITOR, day, site

import flrwatch


@pytest.fixture(scope="module")
def readings():
    return site("a", days=220)


@pytest.mark.parametrize("monitor", ["monitors.yaml", None, [MONITOR]])
def test_a_monitor_of_another_type_is_refused_in_words(readings, monitor):
    with pytest.raises(ValueError, match="must be a dict of one monitor's keys"):
        flrwatch.evaluate(readings, monitor)


@pytest.mark.parametrize("as_of", ["soon", "", 2023, [1]])
def test_an_as_of_that_is_no_time_is_refused(readings, as_of):
    with pytest.raises(ValueError, match="as_of must be a time"):
        flrwatch.evaluate(readings, MONITOR, as_of=as_of)


@pytest.mark.parametrize("as_of", ["2023-05-03", date(2023, 5, 3), np.datetime64("2023-05-03"), day(122)])
def test_as_of_may_be_any_kind_of_time(readings, as_of):
    assert len(flrwatch.predict(readings, MONITOR, as_of=as_of)) == 2 * 24


def test_no_predictions_yet_have_the_usual_types(readings):
    none, some = (flrwatch.predict(readings, MONITOR, as_of=day(days)) for days in (120, 122))
    assert (len(none), none.dtypes.to_dict()) == (0, some.dtypes.to_dict())
