// The two margins of a season's grid: singing through the day, and the hours listened by date.

import {Figure, appendSvg, clamp, formatNumber, listTicks, selectStep} from "./figure.js";
import * as axes from "./season-axes.js";

const MARGIN = {left: 52, right: 14, top: 8, bottom: 38};
const MAX_BAR_WIDTH_PX = 48;

/** A subclass sets `values`, in which null is hatched, and the two titles. */
class BarChart extends Figure {
  draw() {
    const width = this.width - MARGIN.left - MARGIN.right;
    const bottom = this.height - MARGIN.bottom;
    const height = bottom - MARGIN.top;
    const maxValue = Math.max(...this.values) || 1;
    for (const value of listTicks(0, maxValue, selectStep(maxValue / 4))) {
      const y = bottom - (height * value) / maxValue;
      appendSvg(this.svg, "path", {class: "grid", d: `M${MARGIN.left} ${y}h${width}`});
      appendSvg(this.svg, "text", {x: MARGIN.left - 5, y: y + 4, "text-anchor": "end"}, formatNumber(value));
    }
    const hatching = this.createHatching();
    this.step = width / this.values.length;
    const barWidth = Math.min(0.86 * this.step, MAX_BAR_WIDTH_PX);
    this.values.forEach((value, index) => {
      const x = MARGIN.left + index * this.step;
      const barHeight = (height * value) / maxValue;
      const bar = {
        class: "bar",
        x: x + (this.step - barWidth) / 2,
        y: bottom - barHeight,
        width: barWidth,
        height: barHeight,
      };
      appendSvg(
        this.svg,
        "rect",
        value === null ? {x, y: MARGIN.top, width: this.step, height, fill: hatching} : bar,
      );
    });
    for (const {fraction, label} of this.listAxisTicks(width)) {
      const x = Math.min(MARGIN.left + fraction * width, this.width - 3.5 * label.length);
      appendSvg(this.svg, "text", {x, y: bottom + 16, "text-anchor": "middle"}, label);
    }
    if (this.sunrise != null)
      appendSvg(this.svg, "path", {
        class: "sunrise",
        d: `M${MARGIN.left + this.sunrise * width} ${bottom}V0`,
      });
    appendSvg(
      this.svg,
      "text",
      {x: MARGIN.left + width / 2, y: this.height - 4, "text-anchor": "middle"},
      this.xTitle,
    );
    appendSvg(
      this.svg,
      "text",
      {transform: `translate(10 ${MARGIN.top + height / 2}) rotate(-90)`, "text-anchor": "middle"},
      this.yTitle,
    );
  }

  describePoint({x}) {
    const index = clamp(Math.floor((x - MARGIN.left) / this.step), 0, this.values.length - 1);
    const value = this.values[index];
    return {
      text: `${this.formatBar(index)}\n${value === null ? "Not listening" : `${this.yTitle}: ${formatNumber(value)}`}`,
    };
  }
}

class DailyActivity extends BarChart {
  initialize() {
    const {counts, effortHours} = this.data;
    const sumBin = (columns, bin) => axes.sumValues(columns.map(cells => cells[bin]));
    this.values = counts[0].map((_, bin) => {
      const hours = effortHours ? sumBin(effortHours, bin) : 1;
      return hours ? sumBin(counts, bin) / hours : null;
    });
    this.xTitle = axes.formatHourTitle(this.data);
    this.yTitle = effortHours ? "Songs per hour listened" : "Songs";
    this.sunrise = axes.findSunrise(this.data);
  }

  listAxisTicks(width) {
    return axes.listHourTicks(this.data, width, 40);
  }

  formatBar(index) {
    return axes.formatBin(this.data, index);
  }
}

class DailyEffort extends BarChart {
  initialize() {
    this.values = this.data.effortHours.map(cells => axes.sumValues(cells) || null);
    this.xTitle = `Date (${this.data.timeZone})`;
    this.yTitle = "Hours listened";
  }

  listAxisTicks(width) {
    return axes.listDateTicks(this.data, width);
  }

  formatBar(index) {
    return axes.formatColumn(this.data, index);
  }
}

customElements.define("daily-activity", DailyActivity);
customElements.define("daily-effort", DailyEffort);
