"""What every route needs: the workspace, its state for this request, and the shared parts of a page."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec
from flask import abort, current_app, g, render_template, request

from station.results.season import SeasonResults
from station_tools.reporting.season_view import SiteView
from station_tools.web.health import Severity, StationHealth
from station_tools.web.page_filter import PARAMETER_NAMES, PageFilter
from station_tools.web.workspace import Workspace, WorkspaceState

T = TypeVar("T")


class StoreLoading(Exception):
    """The store is being read for the first time."""


class StoreEmpty(Exception):
    """The store has neither a song nor a run."""


@dataclass(frozen=True, kw_only=True)
class Pagination:
    """One page of a list."""

    number: int  # from 1
    count: int
    items: slice

    @classmethod
    def from_request(cls, item_count: int, page_size: int) -> "Pagination":
        """Return the requested page, or the last if there are fewer."""
        count = max(1, -(-item_count // page_size))
        number = min(max(1, request.args.get("page", 1, type=int)), count)
        return cls(number=number, count=count, items=slice((number - 1) * page_size, number * page_size))


def get_workspace() -> Workspace:
    """Return the application's workspace."""
    workspace: Workspace = current_app.extensions["workspace"]
    return workspace


def get_state() -> WorkspaceState:
    """Return the same state throughout a request."""
    if "state" not in g:
        g.state = get_workspace().get_state()
    if not g.state:
        raise StoreLoading
    state: WorkspaceState = g.state
    return state


def get_complete_season() -> SeasonResults:
    """Return the season, unless only its latest songs have been read."""
    if get_state().is_preview:
        raise StoreLoading
    return get_state().view.season


def get_filtered_site() -> tuple[PageFilter, SiteView]:
    """Return the request's filter and its site."""
    page_filter = PageFilter.from_query(request.args)
    site = page_filter.find_site(get_state().view)
    if not site:
        raise StoreEmpty
    return page_filter, site


def parse_body(body_type: type[T]) -> T:
    """Return the request's JSON."""
    try:
        return msgspec.json.decode(request.get_data(), type=body_type)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        abort(HTTPStatus.BAD_REQUEST, f"The request is invalid: {error}.")


def format_url(path: str, **parameters: object) -> str:
    """Return a URL with those parameters that are not None."""
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    return f"{path}?{query}" if query else path


def format_filtered_url(path: str, **changes: object) -> str:
    """Return a URL that keeps the request's filter. None removes a parameter."""
    parameters: dict[str, object] = {name: request.args.get(name) or None for name in PARAMETER_NAMES}
    return format_url(path, **parameters | changes)


def list_stations() -> list[StationHealth]:
    """Return the health of each live station. A recording's run says nothing about one."""
    workspace = get_workspace()
    state = workspace.latest_state
    sites = state.view.sites.values() if state else ()
    last_runs = (run for site in sites for run in site.summary.runs[-1:] if not run.recording)
    return workspace.statuses.list_stations(last_runs)


def summarize_state() -> dict[str, Any]:
    """Return what a page's header shows, and asks for again while it is open."""
    workspace = get_workspace()
    state = workspace.latest_state
    stations = list_stations()
    title = None
    severity = Severity.WARNING
    if workspace.statuses.broker_problem:
        title = "No broker"
        severity = Severity.FAULT
    elif stations:
        worst = stations[0]
        title = f"{worst.station}: {worst.title}" if len(stations) > 1 else worst.title
        severity = worst.severity
    elif workspace.is_temporary:
        title = "Waiting for a station"
    return {
        "version": state and state.version,
        "title": title,
        "severity": severity,
        "problem": workspace.statuses.broker_problem or workspace.problem,
        "isCensusPending": workspace.is_census_pending,
    }


def render_page(template: str, site: SiteView | None = None, **variables: Any) -> str:
    """Render a page. With `site`, its menus list that site's birds, themes and species."""
    state = g.get("state") or get_workspace().latest_state
    summary = summarize_state() | {
        "version": state and state.version,
        "isPreview": state and state.is_preview,
    }
    return render_template(
        template,
        workspace=get_workspace(),
        summary=summary,
        site=site,
        names=site.names if site else {},
        **variables,
    )
