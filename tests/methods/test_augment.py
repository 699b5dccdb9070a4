import pytest
import torch

from unbraid.methods.augment import altered


@pytest.mark.parametrize("shape", [(1, 12, 12), (3, 7, 19), (5, 1, 1)])
def test_altered_pictures_stay_pictures(shape):
    torch.manual_seed(0)
    x = torch.rand(8, *shape)
    changed = altered(x)
    assert changed.shape == x.shape
    assert -1e-6 <= changed.min() <= changed.max() <= 1 + 1e-6
    assert (changed - x).flatten(1).abs().amax(1).min() > 0
