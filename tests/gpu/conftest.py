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
def torch_settings():
    """PyTorch's f32 is true f32, and its memory goes back, as other tests may share the card."""
    import torch

    torch.backends.cudnn.allow_tf32 = False
    yield

    gc.collect()
    torch.cuda.empty_cache()
