"""Assemble the Flask application."""

import sqlite3
from http import HTTPStatus

import jinja2
from flask import Blueprint, Flask, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from station.core.errors import InputError
from station.results.spectrograms import TILE_S
from station_tools.reporting.pages import PACKAGE_DIRECTORY, STATIC_DIRECTORY, configure_environment
from station_tools.web import actions, media, recording_pages, site_pages, song_pages, validation_pages
from station_tools.web.access import restrict_access
from station_tools.web.context import StoreEmpty, StoreLoading, format_filtered_url, format_url, render_page
from station_tools.web.song_order import format_offset
from station_tools.web.workspace import Workspace


def create_application(workspace: Workspace, token: str | None = None) -> Flask:
    """Return the application. With `token`, every request needs it; without, it must be bound to loopback."""
    application = Flask(__package__)
    application.extensions["workspace"] = workspace
    environment = application.jinja_env
    configure_environment(environment)
    environment.bytecode_cache = jinja2.FileSystemBytecodeCache()  # shortens the first view
    assert environment.loader
    environment.loader = jinja2.ChoiceLoader([environment.loader, jinja2.FileSystemLoader(PACKAGE_DIRECTORY)])
    environment.globals |= {
        "url": format_url,
        "filtered_url": format_filtered_url,
        "tile_s": TILE_S,
        "strip_tile_s": media.STRIP_TILE_S,
        "strip_px_per_s": media.STRIP_PX_PER_S,
    }
    environment.filters["offset"] = format_offset
    restrict_access(application, token)
    application.register_blueprint(
        Blueprint("figures", __name__, static_folder=STATIC_DIRECTORY, static_url_path="/figures")
    )
    for module in (site_pages, song_pages, recording_pages, validation_pages, media, actions):
        application.register_blueprint(module.blueprint)
    for error_type in (HTTPException, InputError, OSError, sqlite3.DatabaseError):
        application.register_error_handler(error_type, _render_error)
    application.register_error_handler(
        StoreLoading, lambda _: (render_page("loading.html"), HTTPStatus.SERVICE_UNAVAILABLE)
    )
    application.register_error_handler(StoreEmpty, lambda _: render_page("empty.html"))
    return application


def _render_error(error: Exception) -> ResponseReturnValue:
    status = HTTPStatus.BAD_REQUEST if isinstance(error, InputError) else HTTPStatus.INTERNAL_SERVER_ERROR
    message = str(error)
    if isinstance(error, HTTPException):
        status = HTTPStatus(error.code or status)
        message = error.description or status.phrase
    # A page's header names the stations, which a refused client must not learn.
    if status is HTTPStatus.FORBIDDEN or request.method == "POST":
        return message, status, {"Content-Type": "text/plain; charset=utf-8"}
    return render_page("error.html", heading=status.phrase, message=message), status
