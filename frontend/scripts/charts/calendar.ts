/** Memory over the calendar, and the small charts stacked under it. */

import { Chart, type ChartDataset, type ChartOptions, type Plugin, type TooltipItem } from "chart.js";
import { advisedLines } from "./advised";
import { points, type Calendar, type Point, type Side, type Stretch } from "./data";
import { formatBytes, formatDuration, formatTime, zone } from "./format";
import { killsOf, killTitle, roomForKills } from "./kills";
import { marks } from "./marks";
import "./pointer";
import { bytesAxis, colour, faded, seriesColour, valueAxis } from "./theme";
import { timeAxis } from "./time_axis";

export type TimeChart = Chart<"line", Point[]>;
export type Dataset = ChartDataset<"line", Point[]>;

export interface Focus {
  replica?: string | null;
  finding?: number | null;
}

export const FAR_LIMIT = 4; // Times the peak. Drawing a higher limit would flatten the replicas.
const NEAR_LIMIT = 1.25; // Replaces FAR_LIMIT under a stacked chart, which already shows the limit.

export function drawCalendar(
  canvas: HTMLCanvasElement, data: Calendar, pointer: Plugin<"line">, focus: Focus = {},
): TimeChart {
  const options = timeOptions(data, formatBytes);
  const advised = data.stack ? [] : (data.advised ?? []);
  const levels = [...drawnSizes(data, [...data.limits, ...data.requests]), ...advised.map(([, bytes]) => bytes)];
  const highest = Math.max(peak(data), ...levels) * (data.stack ? 1 : roomForKills(data));
  options.scales = { ...options.scales, y: bytesAxis(highest, data.stack ? 4 : 9) };
  options.plugins = {
    annotation: { annotations: [...advisedLines(advised), ...marks(data, "replicas", plotWidth(canvas), focus.finding ?? null)] },
    tooltip: {
      ...options.plugins?.tooltip,
      callbacks: {
        ...options.plugins?.tooltip?.callbacks,
        footer: ([item]) => marksNear(data, item),
      },
    },
  };
  return new Chart(canvas, { type: "line", data: { datasets: allLines(data, focus.replica) }, options, plugins: [pointer] });
}

export function highlight(chart: TimeChart, data: Calendar, replica: string | null): void {
  chart.data.datasets = allLines(data, replica);
  chart.update();
}

function allLines(data: Calendar, focus?: string | null): Dataset[] {
  return [...replicas(data, focus), ...sizes(data), ...band(data)];
}

export function drawSide(
  canvas: HTMLCanvasElement, side: Side, view: Calendar, pointer: Plugin<"line">,
): TimeChart {
  const options = timeOptions(view, (value) => `${Number(value.toPrecision(3))} ${side.unit}`);
  const x = options.scales?.x;
  options.scales = {
    x: { ...x, ticks: { ...x?.ticks, display: false } },
    y: { ...valueAxis, ticks: { maxTicksLimit: 3 } },
  };
  const datasets = [line(points(side, side.label), colour("muted"))];
  return new Chart(canvas, { type: "line", data: { datasets }, options, plugins: [pointer] });
}

/** What the chart shows, in words. */
export function caption(data: Calendar): string {
  if (!data.lines.length) return "No samples in this range.";
  const about = (stretches: Stretch[], name: string, style: string) => {
    const size = stretches.at(-1)?.[2];
    if (!size) return false;
    const drawn = drawnSizes(data, stretches).includes(size);
    return drawn ? `The ${style} line is the ${name}.` : `The ${formatBytes(size)} ${name} is above the chart.`;
  };
  return [
    `Peak ${data.measure} per replica in each ${formatDuration(data.step)}; times in ${zone}.`,
    data.crowded ? "Only the largest have a line; the band holds all readings." : "The band holds all readings.",
    !data.stack && about(data.limits, "limit", "dashed"),
    !data.stack && about(data.requests, "request", "dotted"),
    data.annotations.some((mark) => mark.folded && mark.kind === "deploy") && "▲ routine deploy.",
    data.kills?.some(({ url }) => url) && "Click a kill or a restart to see why.",
  ].filter(Boolean).join(" ");
}

export function plotWidth(canvas: HTMLCanvasElement): number {
  return (canvas.parentElement?.clientWidth ?? 0) - 80;
}

export function marksNear(data: Calendar, item?: TooltipItem<"line">): string[] {
  const time = (item?.parsed.x ?? NaN) / 1000;
  const isNear = (at: number) => Math.abs(at - time) <= (data.end - data.start) / 150;
  const kills = killsOf(data).filter(({ at }) => isNear(at));
  const others = data.annotations.filter(({ start, kind, folded }) => isNear(start) && !(folded && kind === "incident"));
  return [
    ...kills.map(({ label, count, replica, at }) => `${killTitle(label, count)} at ${formatTime(at, "HH:mm")}  ${replica}`),
    ...others.map(({ title }) => title),
  ].slice(0, 4);
}

export function timeOptions(view: Pick<Calendar, "start" | "end">, format: (value: number) => string): ChartOptions<"line"> {
  return {
    parsing: false,
    layout: { autoPadding: false, padding: { top: 8, right: 8, bottom: 8 } },
    interaction: { mode: "atTime", intersect: false },
    scales: { x: timeAxis(view.start, view.end) },
    plugins: {
      tooltip: {
        position: "nearest",
        caretPadding: 12,
        filter: ({ raw }) => (raw as Point).name !== undefined,
        itemSort: (a, b) => (b.parsed.y ?? 0) - (a.parsed.y ?? 0),
        callbacks: {
          title: ([item]) => formatTime((item?.parsed.x ?? 0) / 1000),
          label: ({ raw }) => `${format((raw as Point).y)}  ${(raw as Point).name ?? ""}`,
        },
      },
    },
  };
}

export function line(data: Point[], borderColor: string): Dataset {
  const alone = (index: number) => [index - 1, index + 1].every((at) => Number.isNaN(data[at]?.y ?? NaN));
  const radii = data.map((point, index) => (!Number.isNaN(point.y) && alone(index) ? 1.5 : 0));
  // A list of radii is slow to draw, so it is given only where a sample has no neighbour.
  return { data, borderColor, backgroundColor: borderColor, pointRadius: radii.some(Boolean) ? radii : 0 };
}

function replicas({ lines }: Calendar, focus?: string | null): Dataset[] {
  const focused = lines.flat().find((replica) => replica.name === focus);
  const others = lines.map((lane, index) => {
    const drawn = lane.filter((replica) => replica !== focused);
    const shade = focused ? faded(seriesColour(index), 0.3) : seriesColour(index);
    return line(drawn.flatMap((replica) => points(replica, replica.name)), shade);
  });
  if (!focused) return others;
  const shade = seriesColour(lines.findIndex((lane) => lane.includes(focused)));
  return [{ ...line(points(focused, focused.name), shade), borderWidth: 2.5 }, ...others];
}

export function sizes(data: Calendar): Dataset[] {
  const drawn = (stretches: Stretch[], name: string) => stretches.flatMap(([start, end, bytes]) => {
    const times = [Math.max(start, data.start), Math.min(end, data.end)];
    return points({ times, values: [bytes, bytes], breaks: [] }, name);
  });
  return [
    { ...line(drawn(data.limits, "limit"), colour("urgent")), label: "Limit", borderDash: [6, 4], borderWidth: 1.2 },
    { ...line(drawn(data.requests, "request"), colour("warning")), label: "Request", borderDash: [2, 3], borderWidth: 1.6 },
  ];
}

function band({ band, crowded }: Calendar): Dataset[] {
  const shade = faded(colour("muted"), 0.18);
  const edge = crowded ? faded(colour("muted"), 0.7) : "transparent";
  return [
    { ...line(points(band.low, "lowest reading"), shade), borderWidth: 0 },
    // Job runs that follow each other make a band with no height, which only its edge shows.
    { ...line(points(band.high, crowded ? "highest reading" : undefined), edge), backgroundColor: shade, borderWidth: 1, fill: "-1" },
  ];
}

function peak({ lines }: Calendar): number {
  return lines.flat().reduce((highest, replica) => Math.max(highest, ...replica.values), 0);
}

function drawnSizes(data: Calendar, stretches: Stretch[]): number[] {
  const highest = (data.stack ? NEAR_LIMIT : FAR_LIMIT) * peak(data);
  return stretches.map(([, , bytes]) => bytes).filter((bytes) => bytes <= highest);
}
