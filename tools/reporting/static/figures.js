// Define the figures, link their highlights, and save them as files.

import "./bar-charts.js";
import "./season-grid.js";
import "./song-lanes.js";
import "./song-map.js";

const SAVED_PROPERTIES = [
  "fill",
  "fill-opacity",
  "stroke",
  "stroke-opacity",
  "stroke-width",
  "stroke-dasharray",
  "stroke-linecap",
  "stroke-linejoin",
  "paint-order",
  "font-family",
  "font-size",
  "font-weight",
];
let highlightedBird = null;

/** Dim the other birds in every figure. */
export function highlightBird(name) {
  if ((name ?? null) === highlightedBird) return;
  highlightedBird = name ?? null;
  for (const group of document.querySelectorAll(".figure [data-bird]"))
    group.classList.toggle("dimmed", highlightedBird !== null && group.dataset.bird !== highlightedBird);
}

/** Download a figure in the light colours, with its styles as attributes so that any editor reads them. */
function saveFigure(figure, filename) {
  figure.style.colorScheme = "light";
  const copy = figure.svg.cloneNode(true);
  const copiedElements = copy.querySelectorAll("*");
  figure.svg.querySelectorAll("*").forEach((element, index) => {
    const style = getComputedStyle(element);
    for (const name of SAVED_PROPERTIES)
      if (!element.hasAttribute(name)) copiedElements[index].setAttribute(name, style.getPropertyValue(name));
  });
  figure.style.colorScheme = "";
  const file = new Blob([new XMLSerializer().serializeToString(copy)], {type: "image/svg+xml"});
  Object.assign(document.createElement("a"), {href: URL.createObjectURL(file), download: filename}).click();
}

document.addEventListener("highlightbird", event => highlightBird(event.detail));
document.addEventListener("click", event => {
  const button = event.target.closest("[data-save]");
  if (button) saveFigure(button.closest("figure").querySelector(".figure"), button.dataset.save);
});
