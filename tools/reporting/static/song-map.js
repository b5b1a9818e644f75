// The map: songs with their error ellipses, territories, microphones, a scale and north.

import {Figure, appendSvg, clamp, formatNumber, listTicks, selectStep} from "./figure.js";
import {drawLabels} from "./map-labels.js";

const MARGIN_PX = 36;
const CONTROLS_HEIGHT_PX = 30; // added below, for the scale and the buttons
const MAX_SPARSE_POINT_COUNT = 100; // fewer songs get larger points
const MIN_SPAN_M = 10;
const MIN_GRID_STEP_PX = 48;
const OUTLIER_FRACTION = 0.005; // of the songs on each side, which the initial view may omit
const ZOOM_RANGE = [0.25, 200];
const ZOOM_STEP = 1.6;
const HIT_RADIUS_PX = {mouse: 10, pen: 14, touch: 22};
const HOME = {zoom: 1, x: 0, y: 0}; // the offsets are in metres
const camerasBySite = new Map(); // so that a new filter or new songs keep the user's zoom

function computeExtent(songValues, fixedValues) {
  const sorted = songValues.toSorted((a, b) => a - b);
  const omittedCount = Math.floor(OUTLIER_FRACTION * sorted.length);
  const values = [...sorted.slice(omittedCount, sorted.length - omittedCount), ...fixedValues];
  const [min, max] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
  return {centre: (min + max) / 2, span: Math.max(max - min, MIN_SPAN_M)};
}

/** Return points along a polygon's edges. */
function sampleOutline(polygon) {
  return polygon.flatMap(([x, y], index) => {
    const [previousX, previousY] = polygon.at(index - 1);
    return [0, 0.25, 0.5, 0.75].map(fraction => [
      x + fraction * (previousX - x),
      y + fraction * (previousY - y),
    ]);
  });
}

class SongMap extends Figure {
  #touches = new Map();

  initialize() {
    const {groups, microphones, marked} = this.data;
    const songs = groups.flatMap(group => group.songs);
    const fixed = [
      ...microphones,
      ...groups.flatMap(group => group.polygon ?? []),
      ...(marked ? [marked.song] : []),
    ];
    this.extents = [0, 1].map(axis =>
      computeExtent(
        songs.map(song => song[axis]),
        fixed.map(point => point[axis]),
      ),
    );
    this.cameraKey = `${location.pathname} ${this.data.site}`;
    this.camera = camerasBySite.get(this.cameraKey) ?? HOME;
    if (this.camera !== HOME) this.extents = this.camera.extents;
    if (this.isInteractive) this.#addControls();
  }

  draw() {
    const [xExtent, yExtent] = this.extents;
    const fit = Math.min(
      (this.width - 2 * MARGIN_PX) / xExtent.span,
      (this.height - 2 * MARGIN_PX - CONTROLS_HEIGHT_PX) / yExtent.span,
    );
    this.scale = fit * this.camera.zoom; // pixels per metre
    this.centre = [
      xExtent.centre + this.camera.x,
      yExtent.centre + this.camera.y - CONTROLS_HEIGHT_PX / 2 / fit,
    ];
    this.classList.toggle("zoomed", this.camera !== HOME);
    const {groups, microphones, marked} = this.data;
    const stepM = this.#drawGrid();
    for (const group of groups.toReversed()) this.#drawGroup(group);
    const obstacles = microphones.map((position, index) => this.#drawMicrophone(position, index + 1));
    if (marked) obstacles.push(this.#drawMarkedSong(marked));
    obstacles.push(this.#drawScale(stepM), this.#drawNorth());
    if (this.isInteractive)
      obstacles.push({left: this.width - 160, top: this.height - 56, right: Infinity, bottom: Infinity});
    const labels = groups
      .filter(group => group.centre)
      .map(group => ({...group, anchor: this.#project(group.centre)}));
    const points = groups.flatMap(group => [...group.songs, ...sampleOutline(group.polygon ?? [])]);
    drawLabels(
      this,
      labels,
      points.map(point => this.#project(point)),
      obstacles,
    );
  }

  describePoint(point) {
    const hit = this.#findSong(point, HIT_RADIUS_PX.mouse);
    this.classList.toggle("pointing", Boolean(hit) && this.isInteractive);
    if (!hit) return null;
    const [x, y, majorM] = hit.song;
    return {
      bird: hit.name,
      text: `${hit.name ?? "Unassigned"}\nx ${x.toFixed(1)}, y ${y.toFixed(1)} m\nError ellipse up to ${formatNumber(majorM)} m`,
    };
  }

  selectPoint(point, pointerType) {
    const hit = this.#findSong(point, HIT_RADIUS_PX[pointerType] ?? HIT_RADIUS_PX.mouse);
    if (hit) this.emitEvent("selectsong", hit.song.at(-1));
  }

  startDrag() {
    this.dragCamera = this.camera;
  }

  dragPointer(start, point) {
    const {zoom, x, y} = this.dragCamera;
    this.#setCamera({zoom, x: x - (point.x - start.x) / this.scale, y: y + (point.y - start.y) / this.scale});
  }

  #project([x, y]) {
    const pixels = [
      this.width / 2 + (x - this.centre[0]) * this.scale,
      this.height / 2 - (y - this.centre[1]) * this.scale,
    ];
    return pixels.map(value => Math.round(value * 10) / 10);
  }

  #findSong(point, radius) {
    let nearest = null;
    for (const {name, songs} of this.data.groups) {
      for (const song of songs) {
        const [x, y] = this.#project(song);
        const distance = Math.hypot(x - point.x, y - point.y);
        if (distance < (nearest?.distance ?? radius)) nearest = {name, song, distance};
      }
    }
    return nearest;
  }

  #drawGrid() {
    const stepM = selectStep(MIN_GRID_STEP_PX / this.scale);
    const [xTicks, yTicks] = [this.width, this.height].map((size, axis) =>
      listTicks(this.centre[axis] - size / 2 / this.scale, this.centre[axis] + size / 2 / this.scale, stepM),
    );
    const lines = [
      ...xTicks.map(x => `M${this.#project([x, 0])[0]} 0v${this.height}`),
      ...yTicks.map(y => `M0 ${this.#project([0, y])[1]}h${this.width}`),
    ];
    appendSvg(this.svg, "rect", {class: "backdrop", width: this.width, height: this.height});
    appendSvg(this.svg, "path", {class: "grid", d: lines.join(""), "stroke-opacity": 0.7});
    return stepM;
  }

  /** Return two arcs between the ends of the major axis, whose azimuth is clockwise from +y. */
  #formatEllipse(song) {
    const [x, y] = this.#project(song);
    const [major, minor] = [song[2] * this.scale, song[3] * this.scale];
    const azimuth = (song[4] * Math.PI) / 180;
    const [dx, dy] = [major * Math.sin(azimuth), -major * Math.cos(azimuth)];
    const arc = `A${major} ${minor} ${song[4] - 90} 0 0 `;
    return `M${x + dx} ${y + dy}${arc}${x - dx} ${y - dy}${arc}${x + dx} ${y + dy}`;
  }

  #drawGroup({name, colour, polygon, isCut, songs}) {
    if (!songs.length) return;
    const group = appendSvg(this.svg, "g", {class: colour, "data-bird": name ?? ""});
    const vertices = polygon?.map(vertex => this.#project(vertex));
    if (vertices)
      appendSvg(group, "path", {class: isCut ? "territory cut" : "territory", d: `M${vertices.join("L")}Z`});
    const pointSize = this.data.pointCount > MAX_SPARSE_POINT_COUNT ? 4 : 7;
    const hasVisibleEllipse = song => song[2] * this.scale > pointSize / 2;
    appendSvg(group, "path", {
      class: "ellipses",
      d: songs
        .filter(hasVisibleEllipse)
        .map(song => this.#formatEllipse(song))
        .join(""),
    });
    appendSvg(group, "path", {
      class: "points",
      "stroke-width": pointSize,
      d: songs.map(song => `M${this.#project(song)}h.01`).join(""),
    });
  }

  #drawMarkedSong({colour, song}) {
    const [x, y] = this.#project(song);
    this.#drawGroup({name: null, colour, songs: [song]});
    appendSvg(this.svg, "circle", {class: "ring", cx: x, cy: y, r: 9});
    return {left: x - 11, right: x + 11, top: y - 11, bottom: y + 11};
  }

  #drawMicrophone(position, number) {
    const [x, y] = this.#project(position);
    appendSvg(this.svg, "path", {class: "microphone", d: `M${x} ${y - 8}l7.5 13h-15z`});
    appendSvg(this.svg, "text", {class: "halo", x: x + 8, y: y - 1, "font-size": 11}, number);
    return {left: x - 8, right: x + 18, top: y - 12, bottom: y + 7};
  }

  #drawScale(stepM) {
    const [length, y] = [stepM * this.scale, this.height - 16];
    appendSvg(this.svg, "path", {class: "rule", d: `M14 ${y - 5}v5h${length}v-5`});
    appendSvg(
      this.svg,
      "text",
      {class: "halo", x: 14 + length / 2, y: y - 6, "text-anchor": "middle"},
      `${formatNumber(stepM)} m`,
    );
    return {left: 0, right: 20 + length, top: y - 22, bottom: Infinity};
  }

  #drawNorth() {
    const group = appendSvg(this.svg, "g", {
      transform: `translate(${this.width - 30} 34) rotate(${-this.data.bearingDeg})`,
    });
    appendSvg(group, "path", {class: "solid", d: "M0 -8l6 19l-6 -4l-6 4z"});
    appendSvg(group, "text", {class: "halo", y: -12, "text-anchor": "middle", "font-weight": 600}, "N");
    return {left: this.width - 56, right: Infinity, top: 0, bottom: 60};
  }

  #setCamera(camera) {
    this.camera = camera === HOME ? HOME : {...camera, extents: this.extents};
    camerasBySite.set(this.cameraKey, this.camera);
    this.redraw();
  }

  /** Zoom by `factor`, and keep the position under `point` where it is. */
  #zoomAt(factor, point = {x: this.width / 2, y: this.height / 2}) {
    const zoom = clamp(this.camera.zoom * factor, ...ZOOM_RANGE);
    const shift = (1 - this.camera.zoom / zoom) / this.scale;
    const x = this.camera.x + (point.x - this.width / 2) * shift;
    this.#setCamera({zoom, x, y: this.camera.y - (point.y - this.height / 2) * shift});
  }

  #trackPinch(event) {
    const previous = this.#touches.get(event.pointerId);
    if (!previous) return;
    const point = this.getPoint(event);
    const other = [...this.#touches].find(([id]) => id !== event.pointerId)?.[1];
    this.#touches.set(event.pointerId, point);
    if (!other) return;
    this.cancelDrag();
    const measure = ({x, y}) => Math.hypot(x - other.x, y - other.y) || 1;
    this.#zoomAt(measure(point) / measure(previous), other);
  }

  #addControls() {
    const controls = this.appendChild(Object.assign(document.createElement("div"), {className: "zoom"}));
    for (const [textContent, ariaLabel, onclick] of [
      ["+", "Zoom in", () => this.#zoomAt(ZOOM_STEP)],
      ["−", "Zoom out", () => this.#zoomAt(1 / ZOOM_STEP)],
      ["Fit", "Fit the map", () => this.#setCamera(HOME)],
    ])
      controls.append(Object.assign(document.createElement("button"), {textContent, ariaLabel, onclick}));
    this.svg.addEventListener("pointerdown", event =>
      this.#touches.set(event.pointerId, this.getPoint(event)),
    );
    this.svg.addEventListener("pointermove", event => this.#trackPinch(event));
    for (const type of ["pointerup", "pointercancel"])
      this.svg.addEventListener(type, event => this.#touches.delete(event.pointerId));
    this.svg.onwheel = event => {
      if (!event.ctrlKey && !event.metaKey) return; // a trackpad's pinch sets ctrlKey; a plain wheel scrolls the page
      event.preventDefault();
      this.#zoomAt(Math.exp(-clamp(event.deltaY, -30, 30) / 100), this.getPoint(event));
    };
  }
}

customElements.define("song-map", SongMap);
