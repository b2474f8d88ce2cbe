/** The time axis of every chart: round times in the viewer's zone, with the date under them. */

import type { Scale } from "chart.js";
import type { DateTime } from "luxon";
import { localTime } from "./format";
import { AXIS_WIDTH } from "./theme";

// Each unit, what it is counted from, its seconds, and how many of it a step can be.
const UNITS = [
  ["second", "minute", 1, [1, 2, 5, 10, 15, 30]],
  ["minute", "hour", 60, [1, 2, 5, 10, 15, 20, 30]],
  ["hour", "day", 3600, [1, 2, 3, 6, 12]],
  ["day", "day", 86400, [1, 2, 3, 4]],
  ["week", "week", 7 * 86400, [1, 2]],
  ["month", "year", 30 * 86400, [1, 2, 3, 6, 12]],
] as const;
const STEPS = UNITS.flatMap(([unit, from, seconds, counts]) => counts.map((count) => ({ unit, from, count, seconds: count * seconds })));
const LABEL_PIXELS = 68; // A label and the space beside it.
const EDGE_PIXELS = 34; // A label nearer to the right edge would narrow the plot.
const MOST_TICKS = 13;

type Step = (typeof STEPS)[number];

/** For `scales.x`. `start` and `end` are epoch seconds; the chart's points are in milliseconds. */
export function timeAxis(start: number, end: number) {
  let labels: string[][] = [];
  return {
    type: "linear" as const,
    min: start * 1000,
    max: end * 1000,
    grid: { display: false },
    afterBuildTicks(scale: Scale) {
      const perPixel = (end - start) / Math.max(scale.chart.width - AXIS_WIDTH, 2 * LABEL_PIXELS);
      const least = Math.max(LABEL_PIXELS * perPixel, (end - start) / MOST_TICKS);
      const step = STEPS.reduceRight((longer, one) => (one.seconds >= least ? one : longer));
      const times = roundTimes(start, end - EDGE_PIXELS * perPixel, step);
      if (!times.length) times.push(localTime(Math.ceil(start)));
      labels = times.map((time, index) => label(time, times[index - 1], step));
      scale.ticks = times.map((time) => ({ value: time.toMillis() }));
    },
    ticks: { autoSkip: false, maxRotation: 0, callback: (_: unknown, index: number) => labels[index] },
  };
}

function roundTimes(start: number, end: number, { unit, from, count }: Step): DateTime[] {
  const times: DateTime[] = [];
  // Hours are counted singly, since a change of clocks would put every later one off.
  const bySingleHours = unit === "hour" && count > 1;
  const stride = { [unit]: bySingleHours ? 1 : count };
  for (let time = localTime(start).startOf(from); time.toSeconds() <= end; time = time.plus(stride)) {
    const isRound = !bySingleHours || (time.hour % count === 0 && time.hour !== times.at(-1)?.hour);
    if (isRound && time.toSeconds() >= start) times.push(time);
  }
  return times;
}

/** A tick's label. The date is added on the first tick and when it changes; the year, when it differs. */
function label(time: DateTime, previous: DateTime | undefined, { unit, seconds }: Step): string[] {
  const year = time.hasSame(previous ?? localTime(Date.now() / 1000), "year") ? "" : String(time.year);
  if (seconds >= 86400) return [time.toFormat("d LLL"), year].filter(Boolean);
  const date = previous?.hasSame(time, "day") ? "" : `${time.toFormat("d LLL")} ${year}`.trim();
  return [time.toFormat(unit === "second" ? "HH:mm:ss" : "HH:mm"), date].filter(Boolean);
}
