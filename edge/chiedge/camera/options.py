"""What `chiedge run` and `chiedge capture` share on the command line."""

import logging
from collections.abc import Callable
from pathlib import Path

import click

from chiedge.camera.settings import SourceSettings

Callback = Callable[..., None]

SOURCE_OPTIONS = [
    click.option(
        "--source",
        metavar="SOURCE",
        help="A USB camera (0, /dev/video0), picamera, an rtsp:// or http:// URL, a video file "
        "or a folder of images.",
    ),
    click.option(
        "--config",
        type=click.Path(path_type=Path),
        help="A TOML file of settings, named like the options of 'run'. Options override it.",
    ),
    click.option("--size", metavar="WxH", help="Ask a camera for this size; shrink larger frames."),
    click.option("--rotate", metavar="DEGREES", help="Turn frames clockwise: 90, 180 or 270."),
    click.option("--max-fps", metavar="N", help="Take at most this many frames a second."),
    click.option(
        "--timeout",
        metavar="SECONDS",
        help=f"Reopen a source that is silent this long.  [default: {SourceSettings.timeout:g}]",
    ),
]


class CameraCommand(click.Command):
    """Sends the loop's messages to stderr."""

    allow_extra_args = True

    def invoke(self, ctx: click.Context) -> object:
        if ctx.args:  # click's own message would repeat them, and one may be a URL with a password
            ctx.fail("Got an extra argument. The source goes after --source.")
        logger, handler = logging.getLogger("chiedge.camera"), logging.StreamHandler()
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            return super().invoke(ctx)
        finally:
            logger.removeHandler(handler)


def source_options(command: Callback) -> Callback:
    for option in reversed(SOURCE_OPTIONS):
        command = option(command)
    return command
