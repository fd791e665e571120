"""Puts Motewise on a board, through mpremote and esptool. See docs/flashing.md."""

from motewise.flash.board import Flashed, flash_board
from motewise.flash.bundle import HEAD, Role, build_bundle, load_site_model
from motewise.flash.image import install_micropython
from motewise.flash.link import Link, connect
from motewise.link.ports import find_port

__all__ = [
    "HEAD",
    "Flashed",
    "Link",
    "Role",
    "build_bundle",
    "connect",
    "find_port",
    "flash_board",
    "install_micropython",
    "load_site_model",
]
