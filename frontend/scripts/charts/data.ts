/** What the server sends for the calendar chart. Times are epoch seconds. */

export interface Line {
  times: number[];
  values: number[];
  breaks: number[];
}

export interface Mark {
  kind: string;
  start: number;
  end: number | null;
  title: string;
  folded: boolean;
  url?: string | null;
}

/** The latest of `count` kills, crashes or restarts of one kind at one spot. */
export interface Kill {
  at: number;
  kind: string;
  label: string;
  replica: string;
  count: number;
  url?: string;
}

export type Trend = [time: number, bytes: number][];

export interface Shading {
  id: number;
  kind: string;
  label: string;
  severity: string;
  start: number;
  end: number;
  line?: Trend | null;
  heap_line?: Trend | null;
}

export interface Side extends Line {
  label: string;
  unit: string;
}

export type Stretch = [start: number, end: number, bytes: number];

export interface StackSeries {
  name: string;
  label: string;
  values: (number | null)[];
}

/** What one replica's memory is made of. All its series have the same times. */
export interface Stack {
  times: number[];
  breaks: number[];
  names: string[];
  replicas: number[];
  chosen: string | null;
  choices: string[];
  layers: StackSeries[];
  lines: StackSeries[];
  notes: string[];
}

export interface Calendar {
  start: number;
  end: number;
  step: number;
  measure: string;
  lines: (Line & { name: string })[][];
  band: { low: Line; high: Line };
  crowded: boolean;
  stack?: Stack | null;
  limits: Stretch[];
  requests: Stretch[];
  advised?: [label: string, bytes: number][];
  findings: Shading[];
  annotations: Mark[];
  kills?: Kill[];
}

export interface Point {
  x: number;
  y: number;
  name?: string;
}

/** Points for Chart.js, which breaks its line at each NaN. */
export function points(line: Line, name?: string): Point[] {
  const breaks = new Set(line.breaks);
  const drawn = line.times.flatMap((time, index) => {
    const point = { x: time * 1000, y: line.values[index] ?? NaN, name };
    return breaks.has(index) ? [{ x: point.x, y: NaN }, point] : [point];
  });
  return [...drawn, { x: drawn.at(-1)?.x ?? 0, y: NaN }];
}
