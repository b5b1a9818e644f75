// A day or less of singing, with a lane per bird.

import {Figure, appendFittedText, appendSvg, clamp, listTicks} from "./figure.js";

const LANE_HEIGHT_PX = 24;
const AXIS_HEIGHT_PX = 24;
const NAME_WIDTH_PX = 78;
const RIGHT_MARGIN_PX = 8;
const MIN_TICK_SPACING_PX = 66;
const TICK_STEPS_S = [5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 43_200];

class SongLanes extends Figure {
  initialize() {
    this.plotHeight = this.data.lanes.length * LANE_HEIGHT_PX;
    this.style.height = `${this.plotHeight + AXIS_HEIGHT_PX}px`;
  }

  draw() {
    const {startS, spanS, binCount, listenedS, sunrisesS, utcOffsetS, lanes} = this.data;
    this.plotWidth = this.width - NAME_WIDTH_PX - RIGHT_MARGIN_PX;
    const project = timeS => NAME_WIDTH_PX + ((timeS - startS) / spanS) * this.plotWidth;
    const formatSpan = ([start, end]) =>
      `M${project(start)} 0H${project(end)}v${this.plotHeight}H${project(start)}z`;
    const wholeSpan = [startS, startS + spanS];
    appendSvg(this.svg, "path", {d: formatSpan(wholeSpan), fill: this.createHatching()});
    appendSvg(this.svg, "path", {class: "backdrop", d: (listenedS ?? [wholeSpan]).map(formatSpan).join("")});
    const minStepS = (spanS * MIN_TICK_SPACING_PX) / this.plotWidth;
    const stepS = TICK_STEPS_S.find(step => step >= minStepS) ?? minStepS;
    for (const localS of listTicks(startS + utcOffsetS, startS + utcOffsetS + spanS, stepS)) {
      const x = project(localS - utcOffsetS);
      const label = this.#formatTime(localS - utcOffsetS, stepS < 60 || !this.data.isDated);
      appendSvg(this.svg, "path", {class: "grid", d: `M${x} 0v${this.plotHeight + 4}`});
      appendSvg(
        this.svg,
        "text",
        {x: Math.min(x, this.width - 3.5 * label.length), y: this.height - 6, "text-anchor": "middle"},
        label,
      );
    }
    for (const sunriseS of sunrisesS.filter(timeS => timeS > startS && timeS < startS + spanS))
      appendSvg(this.svg, "path", {class: "sunrise", d: `M${project(sunriseS)} 0v${this.plotHeight}`});
    const binWidth = this.plotWidth / binCount;
    lanes.forEach(({name, label, colour, marks}, index) => {
      const y = index * LANE_HEIGHT_PX;
      const group = appendSvg(this.svg, "g", {class: colour, "data-bird": name ?? ""});
      const formatMark = ([start, stop]) => {
        const width = Math.max(1.5, (stop - start) * binWidth);
        return `M${NAME_WIDTH_PX + start * binWidth} ${y + 5}h${width}v${LANE_HEIGHT_PX - 10}h${-width}z`;
      };
      appendFittedText(group, {y: y + 16}, name ?? label, NAME_WIDTH_PX - 6);
      appendSvg(group, "path", {class: "marks", d: marks.map(formatMark).join("")});
    });
  }

  describePoint(point) {
    const lane = this.#findLane(point);
    return (
      lane && {
        bird: lane.name,
        text: `${lane.name ?? lane.label}\n${this.#formatTime(this.#getTime(point), true)}`,
      }
    );
  }

  selectPoint(point) {
    const name = this.#findLane(point)?.name;
    if (name) this.emitEvent("selectbird", name);
  }

  snapBox(start, end) {
    const [left, right] = [Math.min, Math.max].map(select =>
      clamp(select(start.x, end.x), NAME_WIDTH_PX, this.width - RIGHT_MARGIN_PX),
    );
    return {x: left, y: 0, width: right - left, height: this.data.isDated ? this.plotHeight : 0};
  }

  selectBox(start, end) {
    const [first, last] = [this.#getTime(start), this.#getTime(end)].sort((a, b) => a - b);
    if (this.data.isDated)
      this.emitEvent("selectperiod", {period: `${Math.floor(first)},${Math.floor(last) + 1}`});
  }

  #findLane({y}) {
    return this.data.lanes[Math.floor(y / LANE_HEIGHT_PX)];
  }

  #getTime({x}) {
    return this.data.startS + clamp((x - NAME_WIDTH_PX) / this.plotWidth, 0, 1) * this.data.spanS;
  }

  #formatTime(timeS, withSeconds) {
    return new Date(1000 * (timeS + this.data.utcOffsetS)).toISOString().slice(11, withSeconds ? 19 : 16);
  }
}

customElements.define("song-lanes", SongLanes);
