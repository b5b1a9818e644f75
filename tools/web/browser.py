"""Show the application's URL to the user."""

import logging
import os
import sys
import threading
import webbrowser
from collections.abc import Sequence

import segno

from station_tools.web.access import TOKEN_PARAMETER

log = logging.getLogger(__name__)


def announce_urls(urls: Sequence[str]) -> None:
    """Log `urls`, and open the first in a browser if the session is interactive and graphical."""
    for index, url in enumerate(urls):
        log.info("%s %s", "  or" if index else "Open", url)
    if f"?{TOKEN_PARAMETER}=" in urls[0]:
        log.info("Whoever has that link, or this QR code, has full access until the command stops.")
        segno.make_qr(urls[0]).terminal(sys.stderr, border=2)
    # Without a display, webbrowser would start a text browser on the terminal.
    has_display = sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    if sys.stdout.isatty() and has_display:
        threading.Thread(target=webbrowser.open, args=[urls[0]], daemon=True).start()
