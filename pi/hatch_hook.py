"""Marks the wheel as one for 64-bit ARM Linux and any Python 3: its libraries load by ctypes."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PlatformTag(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build_data.update(pure_python=False, tag="py3-none-manylinux_2_28_aarch64")
