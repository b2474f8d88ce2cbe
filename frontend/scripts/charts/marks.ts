/** Findings and annotations, as drawn over the calendar chart. */

import type { AnnotationOptions, EventContext } from "chartjs-plugin-annotation";
import type { Calendar, Kill, Mark, Trend } from "./data";
import { killLabels, killsOf, killTone } from "./kills";
import { colour, faded } from "./theme";

const TONES: Record<string, string> = {
  urgent: "urgent", warning: "warning", info: "accent", before: "muted", after: "accent",
  incident: "urgent", allocator: "change", config: "change", deploy: "muted", note: "accent", kill: "urgent", restart: "muted",
};
const COLOURS = new Map(Object.entries(TONES).map(([name, tone]) => [name, colour(tone)]));
const [CARD, TEXT] = [colour("card"), colour("text")];
const ROW_PIXELS = 20;
const LABEL_ROWS = 4;
const MANY_KILLS = 12; // Beyond this many, kill lines are faded so that they do not hide the memory.
const LAST_READING_SECONDS = 600;
const LETTER_PIXELS = 6.4;

/** When both charts are shown, only the stacked one has labels, and only the replicas' has deploy ticks. */
export function marks(data: Calendar, chart: "stack" | "replicas", width: number, focus: number | null): AnnotationOptions[] {
  const findings = data.findings.filter((finding) => focus === null || finding.id === focus);
  const ranges = findings.filter((finding) => !["step", "kills"].includes(finding.kind));
  const named = data.annotations.filter((mark) => !mark.folded);
  const routine = data.annotations.filter((mark) => mark.folded && mark.kind === "deploy");
  const steps = findings.filter((finding) => finding.kind === "step");
  const titled = [...ranges, ...steps].map((finding) => ({ ...finding, title: finding.label, kind: finding.severity }));
  const isStack = chart === "stack";
  const drawn = [
    ...ranges.map((finding) => box(finding.start, finding.end, finding.severity)),
    ...findings.flatMap((finding) => evidence(isStack ? finding.heap_line : finding.line, isStack)),
    ...[...named, ...(isStack ? [] : routine)].map((mark) => annotation(mark)),
    ...killsOf(data).flatMap((kill) => killMark(kill, data, isStack)),
  ];
  const kills = killLabels(data, width);
  if (isStack) return [...drawn, ...labels([kills, [...titled, ...named]], "start", data, width)];
  return data.stack ? drawn : [...drawn, ...labels([kills, titled], "start", data, width), ...labels([named], "end", data, width)];
}

function tone(name: string): string {
  return COLOURS.get(name) ?? TEXT;
}

function box(start: number, end: number, name: string): AnnotationOptions {
  const backgroundColor = faded(tone(name), 0.09);
  const drawTime = "beforeDatasetsDraw";
  return { type: "box", xMin: start * 1000, xMax: end * 1000, backgroundColor, borderWidth: 0, drawTime };
}

function evidence(line: Trend | null | undefined, overLayers: boolean): AnnotationOptions[] {
  const look = { borderColor: overLayers ? TEXT : faded(TEXT, 0.65), borderWidth: overLayers ? 2.5 : 1.5 };
  return (line ?? []).slice(1).map(([time, bytes], index) => {
    const [earlier, from] = line?.[index] ?? [time, bytes];
    const ends = { xMin: earlier * 1000, xMax: time * 1000, yMin: from, yMax: bytes };
    return { type: "line", ...ends, ...look, borderDash: [2, 3] };
  });
}

/** A line across the chart, and among the replicas a dot on the last reading of the one that ended. */
function killMark(kill: Kill, { lines, step, kills = [] }: Calendar, isStack: boolean): AnnotationOptions[] {
  const [value, shade] = [kill.at * 1000, tone(killTone(kill))];
  const drawTime = isStack ? "afterDatasetsDraw" : "beforeDatasetsDraw";
  const rule = { type: "line", scaleID: "x", value, borderColor: faded(shade, kills.length > MANY_KILLS ? 0.3 : 0.75), borderWidth: 1.5, drawTime } as const;
  const own = isStack ? undefined : lines.flat().find(({ name }) => name === kill.replica);
  const last = own?.times.findLastIndex((time) => time < kill.at && kill.at - time <= step + LAST_READING_SECONDS) ?? -1;
  const yValue = own?.values[last];
  if (yValue === undefined) return [rule];
  return [rule, { type: "point", xValue: value, yValue, radius: 4, backgroundColor: shade, borderColor: CARD, borderWidth: 1 }];
}

/** Routine deploys are small ticks on the time axis; the rest cross the chart. */
function annotation({ start, end, kind, folded }: Mark): AnnotationOptions {
  const [value, shade] = [start * 1000, tone(kind)];
  if (folded) {
    const look = { pointStyle: "triangle", radius: 4, borderWidth: 1.5, borderColor: shade, backgroundColor: shade } as const;
    return { type: "point", xValue: value, yValue: 0, yAdjust: -3, ...look };
  }
  const look = { borderColor: shade, borderWidth: 1 };
  if (end === null) return { type: "line", scaleID: "x", value, borderDash: [4, 3], ...look };
  return { type: "box", xMin: value, xMax: end * 1000, backgroundColor: faded(shade, 0.12), ...look };
}

/** Labels in rows from the top ("start") or the bottom. Earlier groups choose first; what has no room is left out. */
function labels(
  groups: Pick<Mark, "start" | "title" | "kind" | "url">[][], edge: "start" | "end", view: Calendar, width: number,
): AnnotationOptions[] {
  const rows = Array.from({ length: LABEL_ROWS }, (): [left: number, right: number][] => []);
  return groups.flatMap((items) => items.toSorted((a, b) => a.start - b.start)).flatMap(({ start, title, kind, url }) => {
    const longest = width < 600 ? 20 : 34;
    const content = title.length > longest ? `${title.slice(0, longest - 1)}…` : title;
    const time = Math.max(start, view.start);
    const x = (width * (time - view.start)) / (view.end - view.start);
    const length = content.length * LETTER_PIXELS + 10;
    const leftwards = x + length > width;
    const left = leftwards ? x - length : x;
    const row = rows.findIndex((taken) => taken.every(([from, to]) => to <= left || left + length <= from));
    if (row < 0) return [];
    rows[row]?.push([left, left + length]);
    const isKill = kind === "kill";
    return [{
      type: "label",
      content,
      xValue: time * 1000,
      yValue: ({ chart }) => (edge === "start" ? (chart.scales.y?.max ?? 0) : 0),
      yAdjust: edge === "start" ? row * ROW_PIXELS : -(row + 1) * ROW_PIXELS,
      xAdjust: leftwards ? -2 : 2,
      position: { x: leftwards ? "end" : "start", y: edge },
      color: isKill ? CARD : tone(kind),
      backgroundColor: isKill ? tone(kind) : faded(CARD, 0.85),
      borderRadius: 3,
      font: { size: 11, weight: 600 },
      padding: 3,
      ...(url && linkTo(url)),
    }];
  });
}

/** The canvas has `data-link` while the pointer is on the label. */
function linkTo(url: string) {
  return {
    enter: ({ chart }: EventContext) => void (chart.canvas.dataset.link = ""),
    leave: ({ chart }: EventContext) => void delete chart.canvas.dataset.link,
    click: () => location.assign(url),
  };
}
