// Replace the page without reloading the modules. The URL always names what is shown.

let latestRequest = 0;

export function getPage() {
  return document.getElementById("page");
}

/** Tell the modules that a page has appeared, and fill its slow parts. */
export function startPage() {
  document.dispatchEvent(new Event("pagestart"));
  for (const placeholder of document.querySelectorAll("[data-include]")) {
    fetchDocument(placeholder.dataset.include).then(
      ({body}) => placeholder.replaceWith(...document.adoptNode(body).querySelectorAll(":scope > section")),
      () => placeholder.remove(),
    );
  }
}

async function fetchDocument(url) {
  const response = await fetch(url);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/** Show `url`, unless a later request overtakes this one or `canReplace` objects. Return whether it did. */
async function loadPage(url, {beforeReplace = () => {}, canReplace = () => true} = {}) {
  const request = ++latestRequest;
  const loaded = await fetchDocument(url);
  if (request !== latestRequest || !canReplace()) return false;
  const page = loaded.getElementById("page");
  if (!page) throw new Error(loaded.body.textContent);
  beforeReplace();
  const {scrollX, scrollY} = window;
  document.title = loaded.title;
  // Unlike an adopted one, an imported <audio> loads its source.
  getPage().replaceWith(document.importNode(page, true));
  scrollTo(scrollX, scrollY);
  startPage();
  return true;
}

let pendingCount = 0; // of the user's navigations, which an automatic refresh must not overtake

export async function navigateTo(url, {keepsScroll = false, replacesEntry = false} = {}) {
  const beforeReplace = () => {
    history.replaceState({scrollY}, "");
    history[replacesEntry ? "replaceState" : "pushState"](null, "", url);
  };
  pendingCount++;
  try {
    if ((await loadPage(url, {beforeReplace})) && !keepsScroll) scrollTo(0, 0);
  } catch {
    location.assign(url); // so that the browser explains the failure
  } finally {
    pendingCount--;
  }
}

export async function refreshPage(canReplace) {
  if (!pendingCount) await loadPage(location.href, {canReplace});
}

/** Return the current URL with other parameters. An empty value removes one. */
export function changeParameters(changes) {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries({page: "", ...changes})) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return url;
}

document.addEventListener("click", event => {
  const link = event.target.closest("a[href]:not([download])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  navigateTo(link.getAttribute("href"), {
    keepsScroll: link.pathname === location.pathname && !link.dataset.key,
  });
});

addEventListener("popstate", async ({state}) => {
  if (await loadPage(location.href).catch(() => location.reload())) scrollTo(0, state?.scrollY ?? 0);
});
