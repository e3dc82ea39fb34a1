import pandas as pd
import pytest

from fedbatch.report.charts import gains


@pytest.mark.parametrize("others", [1, 3, 20])
def test_one_tiny_clients_interval_flattens_no_other(others):
    usual = {"point": 0, "client": "a", "gain": 0.5, "low": 0.2, "high": 0.8, "from_pooling": 0.5}
    frame = pd.DataFrame([usual] * others + [usual | {"low": -3e4, "high": 3e4}])
    drawn = gains._draw(frame, "gain").frame
    assert (drawn["low"][0], drawn["high"][0]) == (0.2, 0.8)
    assert drawn["low"].min() > -1 and drawn["high"].max() < 2
