// The base of the figures: an element that draws its JSON as SVG at its own size, so text never scales.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const MIN_DRAG_PX = 5;
const TOOLTIP_OFFSET_PX = 14;
let patternCount = 0;

/** Append an SVG element to `parent`, and return it. Attributes that are null or undefined are omitted. */
export function appendSvg(parent, tagName, attributes = {}, text = "") {
  const element = document.createElementNS(SVG_NAMESPACE, tagName);
  for (const [name, value] of Object.entries(attributes))
    if (value != null) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

/** Append a text, and shorten it with an ellipsis until it fits `maxWidth`. */
export function appendFittedText(parent, attributes, text, maxWidth) {
  const element = appendSvg(parent, "text", attributes, text);
  const characters = [...text].slice(0, 60);
  while (characters.length > 1 && element.getComputedTextLength() > maxWidth) {
    characters.pop();
    element.textContent = `${characters.join("")}…`;
  }
  return element;
}

/** Return the smallest of 1, 2 or 5 times a power of ten that is at least `minStep`. */
export function selectStep(minStep) {
  const power = 10 ** Math.floor(Math.log10(minStep));
  return power * [1, 2, 5, 10].find(factor => factor * power >= minStep);
}

/** Return the multiples of `step` from `min` to `max`. */
export function listTicks(min, max, step) {
  const first = Math.ceil(min / step - 1e-9);
  const length = Math.max(0, Math.floor(max / step + 1e-9) - first + 1);
  return Array.from({length}, (_, index) => (first + index) * step);
}

export function formatNumber(value) {
  return value.toLocaleString(
    "en",
    Math.abs(value) < 100 ? {maximumSignificantDigits: 2} : {maximumFractionDigits: 0},
  );
}

export function clamp(value, min, max) {
  return Math.min(max, Math.max(min, value));
}

/** A subclass defines `draw`, and may define `describePoint`, `selectPoint` and `selectBox`. */
export class Figure extends HTMLElement {
  #observer = new ResizeObserver(() => this.width !== this.clientWidth && this.redraw());
  #dragStart = null;
  #brush = null;

  connectedCallback() {
    this.data = JSON.parse(this.querySelector("script").textContent);
    this.isInteractive = this.hasAttribute("interactive");
    this.svg = appendSvg(this, "svg", {role: "img", "aria-label": this.dataset.label});
    this.tooltip = this.appendChild(
      Object.assign(document.createElement("div"), {className: "tooltip", hidden: true}),
    );
    this.svg.onpointerdown = event => this.#startDrag(event);
    this.svg.onpointermove = event => this.#movePointer(event);
    this.svg.onpointerup = event => this.#endDrag(event);
    this.svg.onpointercancel = () => this.cancelDrag();
    this.svg.onpointerleave = () => this.#showTooltip(null);
    this.initialize?.();
    this.redraw();
    this.#observer.observe(this);
  }

  disconnectedCallback() {
    this.#observer.disconnect();
  }

  redraw() {
    this.width = this.clientWidth;
    this.height = this.clientHeight;
    if (!this.width) return;
    this.svg.replaceChildren();
    this.svg.setAttribute("width", this.width);
    this.svg.setAttribute("height", this.height);
    this.draw();
  }

  /** Return the fill that marks time without listening. */
  createHatching() {
    const id = `hatching-${patternCount++}`;
    const attributes = {
      id,
      width: 6,
      height: 6,
      patternUnits: "userSpaceOnUse",
      patternTransform: "rotate(45)",
    };
    appendSvg(appendSvg(this.svg, "pattern", attributes), "path", {class: "hatch", d: "M3 0V6"});
    return `url(#${id})`;
  }

  /** Tell the page what the user has done. */
  emitEvent(type, detail) {
    this.dispatchEvent(new CustomEvent(type, {detail, bubbles: true}));
  }

  getPoint(event) {
    const {left, top} = this.svg.getBoundingClientRect();
    return {x: event.clientX - left, y: event.clientY - top};
  }

  /** Show the box that is being dragged. The map overrides this to pan. */
  dragPointer(start, point) {
    if (!this.selectBox) return;
    this.#brush?.remove();
    this.#brush = appendSvg(this.svg, "rect", {class: "brush", ...this.snapBox(start, point)});
  }

  cancelDrag() {
    this.#dragStart = null;
    this.#brush?.remove();
    this.classList.remove("dragging");
  }

  #startDrag(event) {
    if (!this.isInteractive || event.button || !event.isPrimary) return;
    this.#dragStart = this.getPoint(event);
    this.svg.setPointerCapture(event.pointerId);
    this.startDrag?.();
  }

  #movePointer(event) {
    const point = this.getPoint(event);
    const start = this.#dragStart;
    if (start && Math.hypot(point.x - start.x, point.y - start.y) > MIN_DRAG_PX)
      this.classList.add("dragging");
    const isDragging = this.classList.contains("dragging");
    if (isDragging) this.dragPointer(start, point);
    this.#showTooltip(isDragging ? null : point);
  }

  #endDrag(event) {
    const start = this.#dragStart;
    const isDragging = this.classList.contains("dragging");
    this.cancelDrag();
    if (start && isDragging) this.selectBox?.(start, this.getPoint(event));
    else if (start) this.selectPoint?.(start, event.pointerType);
  }

  #showTooltip(point) {
    const description = point && this.describePoint?.(point);
    this.emitEvent("highlightbird", description?.bird);
    this.tooltip.hidden = !description;
    if (!description) return;
    this.tooltip.textContent = description.text;
    const {offsetWidth, offsetHeight} = this.tooltip;
    this.tooltip.style.left = `${clamp(point.x - offsetWidth / 2, 0, this.width - offsetWidth)}px`;
    this.tooltip.style.top = `${point.y - offsetHeight - TOOLTIP_OFFSET_PX}px`;
  }
}
