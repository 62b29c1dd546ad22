import pytest
import torch

from hero_flwr.models import building


@pytest.fixture(autouse=True)
def light_on_the_machine():
    """One thread, a seed, and no large model left in the cache."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield
    torch.set_num_threads(threads)
    building._maker.cache_clear()
