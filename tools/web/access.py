"""Who may use the application: checks of the Host, the Origin and the token, and the response headers."""

import ipaddress
import secrets
from http import HTTPStatus
from urllib.parse import urlencode, urlsplit

from flask import Flask, abort, redirect, request
from werkzeug import Response

TOKEN_BYTES = 16
TOKEN_PARAMETER = "token"
SAFE_METHODS = ("GET", "HEAD")
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_token() -> str:
    """Return a new secret."""
    return secrets.token_urlsafe(TOKEN_BYTES)


def is_loopback_host(host: str) -> bool:
    """Return whether a Host header names this machine in a way that no other site's DNS can."""
    try:
        hostname = urlsplit(f"//{host}").hostname or ""
        return hostname == "localhost" or ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return False


def restrict_access(application: Flask, token: str | None) -> None:
    """Require `token` for every request; without one, require a loopback Host, against DNS rebinding."""

    @application.before_request
    def check_request() -> Response | None:
        _check_origin()
        if token:
            return _check_token(token)
        if not is_loopback_host(request.headers.get("Host", "")):
            abort(HTTPStatus.FORBIDDEN, "Open this page at 127.0.0.1 or localhost.")
        return None

    @application.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(SECURITY_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response


def _check_origin() -> None:
    """Another site's page may link here, and nothing else. That includes other ports of this machine."""
    origin = request.headers.get("Origin")
    is_own_origin = origin is not None and origin.partition("://")[2] == request.headers.get("Host")
    is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    is_link = request.headers.get("Sec-Fetch-Dest") == "document"
    if ((origin or request.method not in SAFE_METHODS) and not is_own_origin) or (is_foreign and not is_link):
        abort(HTTPStatus.FORBIDDEN, "Another site's page may not use this one.")


def _check_token(token: str) -> Response | None:
    """Move a token in the URL to a cookie, so that it stays out of bookmarks and copied links."""
    # Cookies are not separated by port.
    cookie_name = f"chingolo-{request.environ['SERVER_PORT']}"
    given = request.args.get(TOKEN_PARAMETER, request.cookies.get(cookie_name, ""))
    if not secrets.compare_digest(given.encode(), token.encode()):
        abort(HTTPStatus.FORBIDDEN, "Open the link that the command printed, or scan its QR code.")
    if TOKEN_PARAMETER not in request.args:
        return None
    query = urlencode({name: value for name, value in request.args.items() if name != TOKEN_PARAMETER})
    response = redirect(f"{request.base_url}?{query}".rstrip("?"))
    response.set_cookie(cookie_name, token, httponly=True, samesite="Lax")
    return response
