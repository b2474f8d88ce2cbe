/** Used memory stacked by group, under the line of what is requested. */

import { Chart, type ChartOptions, type Plugin } from "chart.js";
import { line, timeOptions, type Dataset, type TimeChart } from "../charts/calendar";
import type { Point } from "../charts/data";
import { formatBytes, formatDuration, formatTime, zone } from "../charts/format";
import { sharedPointer } from "../charts/pointer";
import { bytesAxis, colour, faded } from "../charts/theme";
import { find, make } from "../dom";
import { linkTo } from "./address";
import type { Named, Series, Sizes } from "./data";
import { shareUsed } from "./figures";
import { drawMarks } from "./marks";

const UNREQUESTED_SHARE = 0.1; // With more, a share of the request would not fit the use beside it.
const MOST_CHANGE_LINES = 8;

interface Layer extends Named {
  sizes: Sizes;
  now: number;
  share?: string;
  shade: string; // The name of a colour in the style sheet.
}

interface LayerPoint extends Point {
  size: number;
  index: number;
}

export function seriesChart(panel: HTMLElement, onDrag: (from: number, to: number) => void) {
  const canvas = find<HTMLCanvasElement>(panel, "canvas");
  let chart: TimeChart | undefined;
  let series: Series | undefined;
  let layers: Layer[] = [];
  let selected: [number, number] | null = null;
  let pointedAt = 0; // In bytes.

  function layerAt(time: number): Layer | undefined {
    const index = series?.times.findLastIndex((start) => start <= time) ?? 0;
    let top = 0;
    return pointedAt < 0 ? undefined : layers.find(({ sizes }) => (top += sizes[index] ?? 0) > pointedAt);
  }

  for (const type of ["pointermove", "pointerdown"] as const) {
    canvas.addEventListener(type, ({ offsetX, offsetY }) => {
      pointedAt = chart?.scales.y?.getValueForPixel(offsetY) ?? 0;
      canvas.classList.toggle("linked", Boolean(layerAt((chart?.scales.x?.getValueForPixel(offsetX) ?? 0) / 1000)?.url));
    });
  }
  const pointer = sharedPointer({
    drag: onDrag,
    click(time) {
      const url = layerAt(time)?.url;
      if (url) location.assign(linkTo(url));
    },
  });

  const marks: Plugin<"line"> = {
    id: "fleetMarks",
    afterUpdate(drawn) {
      if (series) drawMarks(find(panel, "[data-marks]"), drawn, series);
    },
    afterDatasetsDraw({ ctx, chartArea: { left, right, top, height }, scales }) {
      if (!selected || !series) return;
      const { step } = series;
      const [from = left, to = right] = selected.map((time) => scales.x?.getPixelForValue((time + step / 2) * 1000) ?? 0)
        .map((x) => Math.min(Math.max(x, left), right));
      ctx.save();
      ctx.fillStyle = faded(colour("card"), 0.62);
      ctx.fillRect(left, top, from - left, height);
      ctx.fillRect(to, top, right - to, height);
      ctx.fillStyle = colour("text");
      for (const x of [from, to]) ctx.fillRect(x - 0.5, top, 1, height);
      ctx.restore();
    },
  };

  return {
    draw(data: Series, withRequested: boolean): void {
      chart?.destroy();
      series = data;
      layers = layersOf(data);
      const datasets = datasetsOf(data, layers).slice(0, withRequested ? undefined : -1);
      chart = new Chart(canvas, { type: "line", data: { datasets }, options: options(data, datasets), plugins: [pointer, marks] });
      const toggle = find(panel, "[data-requested]");
      Object.assign(toggle, { hidden: !data.requested.some(Boolean), ariaPressed: String(withRequested) });
      find(toggle, "b").textContent = data.now.requested ? formatBytes(data.now.requested) : "–";
      find(panel, "[data-groups]").replaceChildren(...layers.toReversed().map(legendEntry));
      find(panel, "[data-caption]").textContent = caption(data);
      canvas.ariaLabel = description(data);
    },
    select(range: [number, number] | null): void {
      selected = range;
      chart?.draw();
    },
  };
}

function layersOf({ groups, unseen, now }: Series): Layer[] {
  const layers = groups.map(({ used, now, ...named }, index) => ({
    ...named,
    sizes: used,
    now: now.used,
    share: now.unrequested > UNREQUESTED_SHARE * now.used ? "" : shareUsed(now),
    shade: named.url ? `group-${index}` : "group-other",
  }));
  const isPartlyUnseen = unseen.some((bytes, index) => bytes && groups.some(({ used }) => used[index]));
  return isPartlyUnseen ? [...layers, { name: "No samples", url: null, sizes: unseen, now: now.unseen, shade: "group-unseen" }] : layers;
}

function datasetsOf(series: Series, layers: Layer[]): Dataset[] {
  const { times, step, start, end, groups } = series;
  const used = totalUsed(series);
  // A mean is drawn at its interval's middle, and reaches the interval's edge where nothing follows.
  const points = (name: string, sizes: Sizes, heights: Sizes) => times.flatMap((time, index): LayerPoint[] => {
    const [from, to] = [Math.max(time, start) * 1000, Math.min(time + step, end) * 1000];
    const point = { x: (from + to) / 2, y: heights[index] ?? NaN, size: sizes[index] ?? 0, index };
    const edge = (x: number, beside: number) => ((heights[beside] ?? null) === null ? [{ ...point, x }] : []);
    return [...edge(from, index - 1), { ...point, name }, ...edge(to, index + 1)];
  });
  let tops: Sizes = used.map((bytes) => (bytes ? 0 : null));
  const stacked = layers.map(({ name, sizes, shade }, index) => {
    tops = tops.map((top, at) => (top === null ? null : top + (sizes[at] ?? 0)));
    const look = { backgroundColor: colour(shade), borderWidth: groups.length > 1 ? 0.6 : 0, pointHoverRadius: 0 };
    return { ...line(points(name, sizes, tops), colour("card")), ...look, fill: index ? "-1" : "origin", order: 1 };
  });
  const requested = series.requested.map((bytes, at) => (used[at] ? bytes : null));
  const under = { fill: { target: "-1", above: faded(colour("muted"), 0.08), below: "transparent" }, borderWidth: 1.6, pointHoverRadius: 0 };
  return [...stacked, { ...line(points("Requested", requested, requested), colour("text")), ...under }];
}

function totalUsed({ times, groups }: Series): number[] {
  return times.map((_, index) => groups.reduce((sum, { used }) => sum + (used[index] ?? 0), 0));
}

function options(series: Series, datasets: Dataset[]): ChartOptions<"line"> {
  const chosen = timeOptions(series, formatBytes);
  const highest = Math.max(0, ...datasets.flatMap(({ data }) => data.map(({ y }) => y || 0)));
  const used = totalUsed(series);
  const changes = series.changes.length > MOST_CHANGE_LINES ? [] : series.changes.map(({ items }) => items.at(-1)?.start ?? 0).filter((time) => time >= series.start);
  const look = { borderColor: colour("change"), borderWidth: 1, borderDash: [4, 3] };
  const at = (raw: unknown) => (raw as LayerPoint).index;
  return {
    ...chosen,
    layout: { autoPadding: false, padding: { top: 2, right: 2 } },
    interaction: { mode: "nearest", axis: "x", intersect: false },
    scales: { ...chosen.scales, y: bytesAxis(highest / 1.06, 6) },
    plugins: {
      annotation: { annotations: changes.map((time) => ({ type: "line", scaleID: "x", value: time * 1000, ...look })) },
      tooltip: {
        position: "nearest",
        caretPadding: 12,
        backgroundColor: faded(colour("card"), 0.96),
        borderColor: colour("border"),
        borderWidth: 1,
        boxPadding: 4,
        bodySpacing: 0,
        titleColor: colour("text"),
        bodyColor: colour("text"),
        footerColor: colour("text"),
        filter: ({ raw }) => (raw as Point).name !== undefined && (raw as LayerPoint).size > 0,
        itemSort: (a, b) => b.datasetIndex - a.datasetIndex,
        callbacks: {
          title: ([item]) => (item ? formatTime(series.times[at(item.raw)] ?? 0, "ccc d LLL yyyy, HH:mm") : ""),
          label: ({ raw }) => `${formatBytes((raw as LayerPoint).size)}  ${(raw as Point).name}`,
          footer: ([item]) => {
            if (!item) return "";
            const unrequested = series.unrequested[at(item.raw)];
            return `${formatBytes(used[at(item.raw)] ?? 0)} used${unrequested ? `, ${formatBytes(unrequested)} with no request` : ""}`;
          },
        },
      },
    },
  };
}

function legendEntry({ name, place, url, now, share, shade }: Layer): HTMLElement {
  const entry = make("li");
  const row = entry.appendChild(url ? make("a", { href: url }) : make("span"));
  const key = make("i");
  key.style.setProperty("--shade", `var(--${shade})`);
  row.title = [name, place].filter(Boolean).join(" in ") + (share ? ` uses ${share} of what it requests` : "");
  row.append(key, make("span", { textContent: name }), make("b", { textContent: now ? formatBytes(now) : "–" }), make("b", { textContent: share ?? "" }));
  return entry;
}

function caption({ groups, step, now }: Series): string {
  if (!groups.length) return "No samples in this range.";
  return [
    `Means of ${formatDuration(step)}, in ${zone}. The legend has the latest use${now.requested ? ", and its share of the request" : ""}.`,
    now.left_out ? `Hosts or processes that would count twice are left out (${now.left_out}).` : "Drag to see what changed.",
  ].join(" ");
}

function description(series: Series): string {
  const used = totalUsed(series).filter(Boolean);
  const [first, last, most] = [used[0] ?? 0, used.at(-1) ?? 0, Math.max(0, ...used)].map(formatBytes);
  return `Used memory by ${series.by} over time: from ${first} to ${last}, at most ${most}.`;
}
