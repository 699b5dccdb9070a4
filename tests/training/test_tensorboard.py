import pytest
from made_up import QUICK, bars
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from unbraid import Disentangler

X, Y, _ = bars(30, (18, 24))


def test_tensorboard_gets_the_history(tmp_path):
    run = Disentangler(settings=QUICK | {"training.tensorboard": str(tmp_path)}).fit(X, Y).run_
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("loss/kl")
    assert [event.step for event in events] == [row["step"] for row in run.codes.history]
    assert [event.value for event in events] == pytest.approx(
        [row["kl"] for row in run.codes.history]
    )
