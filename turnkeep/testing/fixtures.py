"""The types of the pytest fixtures, for tests that are type-checked."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Protocol, Unpack

from turnkeep.app import App
from turnkeep.testing.options import ReplayOptions, RigOptions
from turnkeep.testing.rig import Rig


class RigFixture(Protocol):
    """The type of `turnkeep_rig`."""

    def __call__(self, app: App, **options: Unpack[RigOptions]) -> Rig: ...


class ReplayFixture(Protocol):
    """The type of `turnkeep_replay`."""

    def __call__(
        self,
        app: App,
        export: str | PathLike[str] | Sequence[Any],
        **options: Unpack[ReplayOptions],
    ) -> None: ...
