// Poll the server for the stations' state and for new results, and say so when it stops answering.

import {getPage, refreshPage} from "./navigation.js";

const POLL_INTERVAL_MS = 1000;
const POLL_TIMEOUT_MS = 5000;
const HEALTH_REFRESH_INTERVAL_MS = 3000;
let lastAnswerTime = new Date();
let lastRenderTime = 0;
let renderedSummary;

function showSummary({title, severity, problem, isCensusPending}) {
  Object.assign(document.getElementById("status"), {
    textContent: title,
    className: `badge ${severity}`,
    hidden: !title,
  });
  Object.assign(document.getElementById("problem"), {textContent: problem, hidden: !problem});
  document.getElementById("census")?.toggleAttribute("hidden", !isCensusPending);
}

function showStaleness() {
  const problem = `This page is stale: the server has not answered since ${lastAnswerTime.toLocaleTimeString()}.`;
  showSummary({title: "Stale", severity: "fault", problem});
  document.body.classList.add("stale");
}

/** Return whether replacing the page would interrupt nothing. */
function isIdle() {
  const inUse =
    ".filters :is(input, select):focus, .dragging, .playing, .tooltip:not([hidden]), :popover-open, a:active";
  return !document.querySelector(inUse) && getSelection().isCollapsed;
}

function isRefreshDue({version, title}) {
  const {refresh} = getPage().dataset;
  if (refresh === "always")
    return title !== renderedSummary.title || Date.now() - lastRenderTime > HEALTH_REFRESH_INTERVAL_MS;
  return (refresh === "changes" || renderedSummary.isPreview) && version !== renderedSummary.version;
}

export async function pollServer() {
  try {
    if (document.hidden) return;
    const response = await fetch("/state", {signal: AbortSignal.timeout(POLL_TIMEOUT_MS)});
    const summary = await response.json();
    lastAnswerTime = new Date();
    document.body.classList.remove("stale");
    showSummary(summary);
    // A frozen server must not hold up the next poll.
    const timeout = new Promise(resolve => setTimeout(resolve, POLL_TIMEOUT_MS));
    if (isRefreshDue(summary) && isIdle()) await Promise.race([refreshPage(isIdle), timeout]);
  } catch {
    showStaleness();
  } finally {
    setTimeout(pollServer, POLL_INTERVAL_MS);
  }
}

document.addEventListener("pagestart", () => {
  renderedSummary = JSON.parse(getPage().dataset.summary);
  lastRenderTime = Date.now();
  showSummary(renderedSummary);
});
