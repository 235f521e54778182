"""The tests take gemmsmith from the import path: an installation, or PYTHONPATH=build/python."""

import importlib.util
import os
from collections.abc import Generator, Iterator

import pytest

pytest.register_assert_rewrite("expert_oracle", "support")

from support import Arrays, torch_on  # noqa: E402


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.skipped and "gpu" in item.name and "GEMMSMITH_REQUIRE_GPU" in os.environ:
        report.outcome, report.longrepr = "failed", f"GEMMSMITH_REQUIRE_GPU is set, but {report.longrepr}"
    return report


@pytest.fixture(autouse=True, scope="session")
def _on_our_kernels() -> Iterator[None]:
    """On some processors, unquantised products would stay PyTorch's."""
    with pytest.MonkeyPatch.context() as patch:
        if importlib.util.find_spec("torch"):
            patch.setattr("gemmsmith.torch._devices.cpu_flags", frozenset)
        yield


@pytest.fixture(params=["numpy", "torch_cpu", "torch_gpu"])
def arrays(request: pytest.FixtureRequest) -> Arrays:
    return Arrays(request.param)


@pytest.fixture(params=["cpu", "gpu"])
def device(request: pytest.FixtureRequest) -> str:
    """A device of PyTorch's, with its generator seeded."""
    torch, name = torch_on(request.param)
    torch.manual_seed(7)
    return name
