// The date and time-of-day axes of the figures that show a season's grid of songs and listening hours.

import {listTicks} from "./figure.js";

const DAY_MS = 86_400_000;
const DAY_STEPS = [1, 2, 7, 14, 28, 56, 91, 182, 365];
const HOUR_STEPS = [0.5, 1, 2, 3, 6, 12];
const MIN_DATE_SPACING_PX = 62;

export function sumValues(values) {
  return values.reduce((total, value) => total + value, 0);
}

/** Return the date that is `dayOffset` days after the grid's first, as midnight UTC. */
export function getDate(grid, dayOffset) {
  return new Date(Date.parse(grid.firstDate) + dayOffset * DAY_MS);
}

function formatDate(date, withYear = false) {
  return date.toLocaleDateString("en-GB", {
    timeZone: "UTC",
    day: "numeric",
    month: "short",
    year: withYear ? "numeric" : undefined,
  });
}

export function formatColumn(grid, column) {
  const [first, last] = [0, grid.daysPerColumn - 1].map(offset =>
    formatDate(getDate(grid, column * grid.daysPerColumn + offset), true),
  );
  return first === last ? first : `${first} to ${last}`;
}

function formatHour(grid, hour) {
  if (grid.hasSunrise) return hour ? `${hour > 0 ? "+" : "−"}${Math.abs(hour)}` : "0";
  return `${Math.floor(hour)}:${String((hour % 1) * 60).padStart(2, "0")}`;
}

export function formatBin(grid, bin) {
  const [start, end] = [bin, bin + 1].map(edge => formatHour(grid, grid.firstHour + edge * grid.binHours));
  return `${start} to ${end}${grid.hasSunrise ? " h from sunrise" : ""}`;
}

export function formatHourTitle(grid) {
  return grid.hasSunrise ? "Hours from sunrise" : `Time of day (${grid.timeZone})`;
}

/** Return {fraction, label} for the dates on an axis of `length` pixels. */
export function listDateTicks(grid, length) {
  const dayCount = grid.counts.length * grid.daysPerColumn;
  const minStep = (MIN_DATE_SPACING_PX * dayCount) / length;
  const step = DAY_STEPS.find(days => days >= minStep) ?? Math.ceil(minStep);
  const formatLabel = date => (dayCount > 365 ? date.toISOString().slice(0, 7) : formatDate(date));
  return listTicks(0, dayCount - 1, step).map(day => ({
    fraction: (day + 0.5) / dayCount,
    label: formatLabel(getDate(grid, day)),
  }));
}

/** Return {fraction, label} for the hours on an axis of `length` pixels. */
export function listHourTicks(grid, length, minSpacing) {
  const span = grid.counts[0].length * grid.binHours;
  const step = HOUR_STEPS.find(hours => (hours / span) * length >= minSpacing) ?? HOUR_STEPS.at(-1);
  const hours = listTicks(grid.firstHour, grid.firstHour + span, step);
  return hours.map(hour => ({fraction: (hour - grid.firstHour) / span, label: formatHour(grid, hour)}));
}

/** Return where sunrise lies on the axis of hours, from 0 to 1, or null. */
export function findSunrise(grid) {
  const fraction = -grid.firstHour / (grid.counts[0].length * grid.binHours);
  return grid.hasSunrise && fraction >= 0 && fraction <= 1 ? fraction : null;
}
