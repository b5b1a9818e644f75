// Singing by date and time of day. Time without listening is hatched, so that it differs from silence.

import {Figure, appendSvg, clamp, formatNumber} from "./figure.js";
import * as axes from "./season-axes.js";

const MARGIN = {left: 52, right: 14, top: 6, bottom: 54};
const LEVEL_COUNT = 6; // beside level 0, which is silence
const SATURATION_QUANTILE = 0.98;
const SWATCH_PX = 13;

class SeasonGrid extends Figure {
  initialize() {
    const {counts, effortHours} = this.data;
    // A cell has null without listening, and Infinity for songs whose listening is not recorded.
    this.values = counts.map((cells, column) =>
      cells.map((count, bin) => {
        const hours = effortHours?.[column][bin] ?? 1;
        return count || hours ? count / hours : null;
      }),
    );
    const positive = this.values
      .flat()
      .filter(value => value > 0 && value < Infinity)
      .sort((a, b) => a - b);
    this.maxValue = positive[Math.floor(SATURATION_QUANTILE * positive.length)] ?? 1;
  }

  draw() {
    const plot = {x: MARGIN.left, y: MARGIN.top};
    plot.width = this.width - MARGIN.left - MARGIN.right;
    plot.height = this.height - MARGIN.top - MARGIN.bottom;
    this.cell = {width: plot.width / this.values.length, height: plot.height / this.values[0].length};
    const hatching = this.createHatching();
    appendSvg(this.svg, "rect", {...plot, fill: hatching});
    const paths = Array(LEVEL_COUNT + 1).fill("");
    this.values.forEach((cells, column) =>
      cells.forEach((value, bin) => {
        if (value === null) return;
        const {x, y, width, height} = this.#getBox({column, bin}, {column, bin});
        paths[Math.ceil(LEVEL_COUNT * Math.min(1, value / this.maxValue))] +=
          `M${x} ${y}h${width}v${height}h${-width}z`;
      }),
    );
    paths.forEach((d, level) =>
      appendSvg(this.svg, "path", {class: `level-${level}`, d, "shape-rendering": "crispEdges"}),
    );
    this.#drawAxes(plot);
    this.#drawLegend(hatching);
  }

  describePoint(point) {
    const {column, bin} = this.#findCell(point);
    if (point.x < MARGIN.left || point.y > this.height - MARGIN.bottom) return null;
    const hours = this.data.effortHours?.[column][bin];
    const songs = `${formatNumber(this.data.counts[column][bin])} songs${hours ? ` in ${formatNumber(60 * hours)} min` : ""}`;
    const period = `${axes.formatColumn(this.data, column)}\n${axes.formatBin(this.data, bin)}`;
    return {text: `${period}\n${this.values[column][bin] === null ? "Not listening" : songs}`};
  }

  snapBox(start, end) {
    return this.#getBox(...this.#findCorners(start, end));
  }

  selectPoint(point) {
    const cell = this.#findCell(point);
    if (point.y <= this.height - MARGIN.bottom) this.emitEvent("selectperiod", this.#formatDates(cell, cell));
  }

  selectBox(start, end) {
    const [first, last] = this.#findCorners(start, end);
    const hours = [first.bin, last.bin + 1].map(edge => this.data.firstHour + edge * this.data.binHours);
    // A level drag selects whole days.
    this.emitEvent("selectperiod", {
      ...this.#formatDates(first, last),
      ...(first.bin < last.bin && {hours: hours.join()}),
    });
  }

  #formatDates(first, last) {
    const {daysPerColumn} = this.data;
    const format = dayOffset => axes.getDate(this.data, dayOffset).toISOString().slice(0, 10);
    return {from: format(first.column * daysPerColumn), to: format((last.column + 1) * daysPerColumn - 1)};
  }

  #findCell({x, y}) {
    return {
      column: clamp(Math.floor((x - MARGIN.left) / this.cell.width), 0, this.values.length - 1),
      bin: clamp(Math.floor((y - MARGIN.top) / this.cell.height), 0, this.values[0].length - 1),
    };
  }

  #findCorners(start, end) {
    const [a, b] = [this.#findCell(start), this.#findCell(end)];
    return [Math.min, Math.max].map(select => ({
      column: select(a.column, b.column),
      bin: select(a.bin, b.bin),
    }));
  }

  #getBox(first, last) {
    return {
      x: MARGIN.left + first.column * this.cell.width,
      y: MARGIN.top + first.bin * this.cell.height,
      width: (last.column - first.column + 1) * this.cell.width,
      height: (last.bin - first.bin + 1) * this.cell.height,
    };
  }

  #drawAxes(plot) {
    appendSvg(this.svg, "rect", {class: "grid", ...plot});
    for (const {fraction, label} of axes.listDateTicks(this.data, plot.width)) {
      const x = Math.min(plot.x + fraction * plot.width, this.width - 22);
      appendSvg(this.svg, "text", {x, y: plot.y + plot.height + 17, "text-anchor": "middle"}, label);
    }
    for (const {fraction, label} of axes.listHourTicks(this.data, plot.height, 24))
      appendSvg(
        this.svg,
        "text",
        {x: plot.x - 5, y: plot.y + fraction * plot.height + 4, "text-anchor": "end"},
        label,
      );
    const transform = `translate(10 ${plot.y + plot.height / 2}) rotate(-90)`;
    appendSvg(this.svg, "text", {transform, "text-anchor": "middle"}, axes.formatHourTitle(this.data));
    const sunrise = axes.findSunrise(this.data);
    if (sunrise !== null)
      appendSvg(this.svg, "path", {
        class: "sunrise",
        d: `M${plot.x} ${plot.y + sunrise * plot.height}h${plot.width}`,
      });
  }

  #drawLegend(hatching) {
    const y = this.height - 18;
    let x = this.width < 420 ? 0 : MARGIN.left;
    const appendText = text =>
      (x += appendSvg(this.svg, "text", {x, y: y + 11}, text).getComputedTextLength() + 4);
    const appendSwatch = attributes =>
      appendSvg(this.svg, "rect", {x, y, width: SWATCH_PX, height: SWATCH_PX, ...attributes});
    appendText("0");
    for (let level = 0; level <= LEVEL_COUNT; level++, x += SWATCH_PX)
      appendSwatch({class: `level-${level}`});
    x += 4;
    appendText(`${formatNumber(this.maxValue)} songs${this.data.effortHours ? "/h" : ""}`);
    if (!this.data.effortHours) return;
    x += 10;
    appendSwatch({fill: hatching});
    appendSwatch({class: "grid"});
    x += SWATCH_PX + 5;
    appendText("Not listening");
  }
}

customElements.define("season-grid", SeasonGrid);
