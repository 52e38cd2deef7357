"""JSON lines: one for each frame, or one for each event."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import TextIO

from chiedge.camera.loop import Result
from chiedge.camera.outputs.base import Output


class JsonLines(Output):
    def __init__(self, stream: TextIO, events_only: bool) -> None:
        self._stream, self._events_only = stream, events_only

    def write(self, result: Result) -> None:
        for record in result.event_records() if self._events_only else [result.record()]:
            self._print(record)

    def source_changed(self, event: dict[str, str]) -> None:
        if self._events_only:
            self._print(event)

    def _print(self, record: Mapping[str, object]) -> None:
        try:
            self._stream.write(json.dumps(record) + "\n")
            self._stream.flush()
        except OSError as error:
            with suppress(OSError):
                self._stream.close()  # or Python fails again on the same line as it exits
            raise OSError(error.errno, error.strerror, "stdout") from error
