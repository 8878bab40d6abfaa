import gc

import pytest


def targets():
    """Those that the card runs: a Hopper card has both loops."""
    import torch

    major, minor = torch.cuda.get_device_capability()
    return {9: ["sm_90a", "sm_90"], 8: [f"sm_8{minor if minor in (6, 9) else 0}"]}.get(
        major, [f"sm_{major}0"]
    )


@pytest.fixture(scope="session")
def best_arch():
    return targets()[0]


@pytest.fixture(scope="session", params=["best", "portable"])
def arch(request):
    if request.param == "portable" and len(targets()) == 1:
        pytest.skip("this card has only the portable loops")
    return targets()[request.param == "portable"]


@pytest.fixture(autouse=True)
def memory_goes_back():
    """Other tests may share the card."""
    yield
    import torch

    gc.collect()
    torch.cuda.empty_cache()
