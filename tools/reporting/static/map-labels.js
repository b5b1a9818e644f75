// Place the birds' names on the map: inside the frame, clear of each other, and over as few songs as possible.

import {appendFittedText, appendSvg, clamp} from "./figure.js";

const MAX_LABEL_COUNT = 40;
const MAX_LABEL_WIDTH_PX = 130;
const LABEL_HEIGHT_PX = 18;
const DISTANCES_PX = [10, 20, 32, 46, 62, 80];
const DIRECTION_COUNT = 12;
const COVERED_POINT_COST = 25; // in pixels of distance
const MIN_LEADER_PX = 30;
const PADDING_PX = 3;

function doBoxesOverlap(a, b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

function* generateCandidates([x, y], width) {
  for (const distance of DISTANCES_PX) {
    for (let index = 0; index < DIRECTION_COUNT; index++) {
      const angle = (2 * Math.PI * index) / DIRECTION_COUNT;
      const left = x + Math.sin(angle) * (distance + width / 2) - width / 2;
      const top = y - Math.cos(angle) * (distance + LABEL_HEIGHT_PX / 2) - LABEL_HEIGHT_PX / 2;
      yield {left, top, right: left + width, bottom: top + LABEL_HEIGHT_PX, distance};
    }
  }
}

function findBestBox(figure, anchor, width, points, obstacles) {
  const reach = DISTANCES_PX.at(-1) + width;
  const nearby = points.filter(
    ([x, y]) => Math.abs(x - anchor[0]) < reach && Math.abs(y - anchor[1]) < reach,
  );
  let best = null;
  for (const box of generateCandidates(anchor, width)) {
    const isInside = box.left > 0 && box.top > 0 && box.right < figure.width && box.bottom < figure.height;
    if (best && best.cost <= box.distance) break;
    if (!isInside || obstacles.some(obstacle => doBoxesOverlap(box, obstacle))) continue;
    const covered = nearby.filter(
      ([x, y]) => x > box.left - 2 && x < box.right + 2 && y > box.top - 2 && y < box.bottom + 2,
    );
    const cost = box.distance + COVERED_POINT_COST * covered.length;
    if (!best || cost < best.cost) best = {...box, cost};
  }
  return best;
}

/**
 * Draw each label {name, colour, anchor} that finds room. `points` are the songs in pixels, and `obstacles`
 * the boxes that stay uncovered.
 */
export function drawLabels(figure, labels, points, obstacles) {
  const isVisible = ({anchor: [x, y]}) => x > 0 && y > 0 && x < figure.width && y < figure.height;
  for (const {name, colour, anchor} of labels.filter(isVisible).slice(0, MAX_LABEL_COUNT)) {
    const group = appendSvg(figure.svg, "g", {class: colour, "data-bird": name});
    const text = appendFittedText(group, {class: "halo name"}, name, MAX_LABEL_WIDTH_PX);
    const box = findBestBox(figure, anchor, text.getComputedTextLength() + 2 * PADDING_PX, points, obstacles);
    if (!box) {
      group.remove();
      continue;
    }
    obstacles.push(box);
    text.setAttribute("x", box.left + PADDING_PX);
    text.setAttribute("y", box.bottom - 5);
    const end = [clamp(anchor[0], box.left, box.right), clamp(anchor[1], box.top, box.bottom)];
    const leader = box.distance >= MIN_LEADER_PX ? `M${anchor}L${end}` : "";
    const underline = `M${box.left + PADDING_PX} ${box.bottom - 1}H${box.right - PADDING_PX}`;
    appendSvg(group, "path", {class: "leader", d: leader + underline});
  }
}
