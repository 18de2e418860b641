"""The types of the pytest fixtures, for tests that are type-checked."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Protocol, Unpack

from turnkeep.app import App
from turnkeep.testing.options import ReplayOptions, RigOptions
from turnkeep.testing.rig import Rig


class RigFixture(Protocol):
    """The type of the pytest fixture `turnkeep_rig`, which runs an app and returns a `Rig`."""

    def __call__(self, app: App, **options: Unpack[RigOptions]) -> Rig: ...


class ReplayFixture(Protocol):
    """The type of the pytest fixture `turnkeep_replay`.

    The fixture replays an exported session against an app, and fails the test if they differ.
    """

    def __call__(
        self,
        app: App,
        export: str | PathLike[str] | Sequence[Any],
        **options: Unpack[ReplayOptions],
    ) -> None: ...
