import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hero_flwr.models.base import FeaturePool


@pytest.mark.parametrize(
    ("features", "pooled"),
    [([0.0, 1, 2, 3, 4], [0.5, 2, 3.5]), ([1.0, 3], [1.0, 1, 3, 3]), ([1.0, 3, 5, 9], [2.0, 7])],
)
def test_known_values(features, pooled):
    pool = FeaturePool(len(features), len(pooled))
    torch.testing.assert_close(pool(torch.tensor([features])), torch.tensor([pooled]))


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(native=st.integers(1, 2_100), width=st.integers(1, 600), batch=st.integers(1, 3))
def test_values_and_gradients_equal_torchs_adaptive_pooling(native, width, batch):
    generator = torch.Generator().manual_seed(native)
    features = torch.randn(batch, native, generator=generator, dtype=torch.float64, requires_grad=True)
    upstream = torch.randn(batch, width, generator=generator, dtype=torch.float64)
    ours = FeaturePool(native, width)(features)
    torchs = torch.nn.functional.adaptive_avg_pool1d(features, width)
    torch.testing.assert_close(ours, torchs, rtol=1e-6, atol=1e-6)
    gradients = [torch.autograd.grad(pooled, features, upstream) for pooled in (ours, torchs)]
    torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-6)


def test_the_pooling_has_no_state_to_send():
    assert not FeaturePool(5, 3).state_dict()
