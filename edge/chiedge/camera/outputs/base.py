"""What the loop asks of an output."""

from chiedge.camera.loop import Result


class Output:
    """Each method is called from the loop's thread, and does nothing unless it is overridden."""

    def write(self, result: Result) -> None:
        """Take one frame's result."""

    def source_changed(self, event: dict[str, str]) -> None:
        """Take an `offline` or `online` event."""

    def close(self) -> None:
        """Finish files and release sockets."""
