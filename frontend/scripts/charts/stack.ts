/** What one replica's memory is made of, as layers under its request, limit and largest heap. */

import { Chart, type ChartOptions, type Plugin } from "chart.js";
import { find, make } from "../dom";
import { advisedLines } from "./advised";
import { FAR_LIMIT, line, marksNear, plotWidth, sizes, timeOptions, type Dataset, type Focus, type TimeChart } from "./calendar";
import { points, type Calendar, type Point, type Stack, type StackSeries, type Stretch } from "./data";
import { formatBytes, formatDuration, formatTime } from "./format";
import { roomForKills } from "./kills";
import { legendEntry, type Look } from "./legend";
import { marks } from "./marks";
import { bytesAxis, colour, faded } from "./theme";

const [STRIPES, BACK_STRIPES, DOTS] = ["M-1 7L7-1M-1 1L1-1M5 7L7 5", "M-1-1L7 7M5-1L7 1M-1 5L1 7", "M2 3h1.5"];

const LAYERS: Record<string, () => string | CanvasPattern> = {
  live: () => colour("live"),
  uncollected: () => pattern(colour("heap"), colour("live"), BACK_STRIPES),
  heap: () => colour("heap"),
  "whole-heap": () => pattern(colour("heap"), colour("live"), DOTS),
  free: () => pattern(faded(colour("free"), 0.3), colour("free"), STRIPES),
  native: () => colour("native"),
  whole: () => colour("whole"),
  cache: () => pattern(faded(colour("cache"), 0.3), colour("cache"), DOTS),
  beyond: () => faded(colour("cache"), 0.45),
};

const LINES: Record<string, Look> = {
  peak: { borderColor: colour("text"), borderWidth: 1 },
  resident: { borderColor: faded(colour("text"), 0.4), borderWidth: 1 },
  other: { borderColor: colour("accent"), borderWidth: 1.6 },
  cache: { borderColor: colour("good"), borderWidth: 1.6 },
  "max-heap": { borderColor: colour("change"), borderWidth: 1.5, borderDash: [10, 3, 2, 3] },
};

/** Shows the picture in `root`, or hides it where the data has none. */
export function drawStack(root: HTMLElement, data: Calendar, pointer: Plugin<"line">, focus: Focus = {}): TimeChart[] {
  const [frame, stack] = [find(root, "[data-stack]"), data.stack];
  frame.hidden = !stack;
  frame.parentElement?.classList.toggle("stacked", Boolean(stack));
  if (!stack) return [];

  const tops = stack.layers.map((_, index) => sum(stack.layers.slice(0, index + 1)));
  const layers = stack.layers.map((layer, index) => {
    const fill = LAYERS[layer.name]?.() ?? colour("whole");
    const area = { backgroundColor: fill, borderWidth: 0, pointHoverRadius: 0, fill: index ? "-1" : "origin" };
    return { ...dataset(stack, layer, tops[index] ?? []), ...area };
  });
  const lines = stack.lines.map((one) => ({ ...dataset(stack, one, one.values), ...stroke(LINES[one.name]) }));
  const limits = sizes(data);

  const used = stack.lines.filter(({ name }) => name !== "max-heap").flatMap(({ values }) => values);
  const peak = Math.max(...[...(tops.at(-1) ?? []), ...used].map((bytes) => bytes ?? 0));
  const levels = [...lines, ...limits].flatMap(({ data }) => data.map(({ y }) => y)).filter((y) => y <= FAR_LIMIT * peak);
  const highest = Math.max(peak, ...levels, ...(data.advised ?? []).map(([, bytes]) => bytes));

  const canvas = find<HTMLCanvasElement>(frame, ".chart canvas");
  const options = timeOptions(data, formatBytes);
  options.scales = { ...options.scales, y: bytesAxis(highest * roomForKills(data), 7) };
  options.plugins = {
    annotation: { annotations: [...advisedLines(data.advised ?? []), ...marks(data, "stack", plotWidth(canvas), focus.finding ?? null)] },
    tooltip: tooltip(data, stack),
  };
  // Chart.js paints lower orders last, and the lines belong on top.
  const datasets = [...layers.map((layer) => ({ ...layer, order: 1 })), ...lines, ...limits];

  const sizeOf = (bytes?: number | null) => (bytes ? formatBytes(bytes) + (bytes > highest ? ", above the chart" : "") : "");
  const latest = (tops.at(-1) ?? []).findLastIndex((bytes) => bytes !== null);
  find(frame, ".legend").replaceChildren(
    ...stack.layers.map(({ label, values }, index) => legendEntry(label, { fill: layers[index]?.backgroundColor }, sizeOf(values[latest]))),
    ...stack.lines.map(({ name, label, values }) => legendEntry(label, LINES[name] ?? {}, sizeOf(values[latest]))),
    ...[data.limits, data.requests].flatMap((stretches, index) => {
      const [last, drawn] = [stretches.toSorted((a, b) => a[1] - b[1]).at(-1), limits[index]];
      if (!last || !drawn) return [];
      // A request that has since come to equal the limit, or was removed, has no latest size.
      const isCurrent = data.limits.every(([, end]) => end <= last[1]);
      return [legendEntry(drawn.label ?? "", drawn as Look, sizeOf(isCurrent ? last[2] : null))];
    }),
  );
  find(frame, ".caption").textContent = caption(data, stack, focus);
  canvas.ariaLabel = description(stack);
  return [new Chart(canvas, { type: "line", data: { datasets }, options, plugins: [pointer] })];
}

interface StackPoint extends Point {
  size?: number;
  replica?: string;
}

/** Drawn at `heights`, while each point keeps its own size for the tooltip. */
function dataset(stack: Stack, { label, values }: StackSeries, heights: (number | null)[]): Dataset {
  const indexes = new Map(stack.times.map((time, index) => [time * 1000, index]));
  const drawn = points({ ...stack, values: heights.map((bytes) => bytes ?? NaN) }).map((point): StackPoint => {
    const index = indexes.get(point.x) ?? 0;
    const size = values[index];
    return size ? { ...point, name: label, size, replica: stack.names[stack.replicas[index] ?? 0] } : point;
  });
  return line(drawn, "transparent");
}

function stroke({ borderColor, borderWidth, borderDash }: Look = {}) {
  return { borderColor, backgroundColor: borderColor, borderWidth, borderDash, pointHoverRadius: 0 };
}

function sum(layers: StackSeries[]): (number | null)[] {
  return (layers[0]?.values ?? []).map((first, index) =>
    first === null ? null : layers.reduce((total, { values }) => total + (values[index] ?? 0), 0),
  );
}

function tooltip(data: Calendar, stack: Stack): NonNullable<ChartOptions<"line">["plugins"]>["tooltip"] {
  const inForce = (stretches: Stretch[], name: string, time: number) =>
    stretches.filter(([start, end]) => start <= time + data.step && time <= end).map(([, , bytes]) => `${formatBytes(bytes)}  ${name}`);
  return {
    position: "nearest",
    caretPadding: 12,
    backgroundColor: faded(colour("card"), 0.96),
    multiKeyBackground: colour("card"),
    borderColor: colour("border"),
    borderWidth: 1,
    boxPadding: 4,
    titleColor: colour("text"),
    bodyColor: colour("text"),
    footerColor: colour("muted"),
    // Leave out lines with a gap here, whose nearest point is at another time.
    filter: ({ raw }, _, [first]) => "size" in (raw as Point) && (raw as Point).x === (first?.raw as Point).x,
    itemSort: (a, b) => (b.parsed.y ?? 0) - (a.parsed.y ?? 0) || b.datasetIndex - a.datasetIndex,
    callbacks: {
      title: (items) => {
        const replica = items.map(({ raw }) => (raw as StackPoint).replica).find(Boolean);
        return [formatTime((items[0]?.parsed.x ?? 0) / 1000), ...(replica && stack.choices.length > 1 ? [replica] : [])];
      },
      label: ({ raw }) => `${formatBytes((raw as StackPoint).size ?? 0)}  ${(raw as Point).name}`,
      footer: ([item]) => {
        const time = (item?.parsed.x ?? 0) / 1000;
        return [...inForce(data.limits, "Limit", time), ...inForce(data.requests, "Request", time), ...marksNear(data, item)];
      },
    },
  };
}

function caption(data: Calendar, stack: Stack, focus: Focus): string {
  const [only] = stack.names;
  let whose = stack.names.length > 1 ? "the largest replica that was running" : `the largest replica, ${only}`;
  if (stack.chosen || stack.choices.length < 2) whose = only || "the replica";
  const trend = data.findings.some(({ id, heap_line }) => heap_line && id === (focus.finding ?? id));
  return [
    `Layers of ${whose}, as means of each ${formatDuration(data.step)}; the legend has the latest.`,
    trend && "The heavy dotted line is the leak's trend.",
    ...stack.notes,
  ].filter(Boolean).join(" ");
}

function description({ layers }: Stack): string {
  const courses = layers.map(({ label, values }) => {
    const known = values.filter((bytes) => bytes !== null);
    const [first, last, most] = [known[0] ?? 0, known.at(-1) ?? 0, Math.max(...known)].map(formatBytes);
    return `${label}: from ${first} to ${last}, at most ${most}.`;
  });
  return ["One replica's memory over time, in layers.", ...courses].join(" ");
}

function pattern(ground: string, ink: string, path: string): CanvasPattern | string {
  const tile = make("canvas", { width: 6, height: 6 });
  const pen = tile.getContext("2d");
  if (!pen) return ground;
  Object.assign(pen, { fillStyle: ground, strokeStyle: ink, lineWidth: 1.5 });
  pen.fillRect(0, 0, 6, 6);
  pen.stroke(new Path2D(path));
  return pen.createPattern(tile, "repeat") ?? ground;
}
