/** Chart.js, set up once with the page's colours. */

import {
  Chart, Filler, LinearScale, LineController, LineElement, PointElement, Tooltip,
  type LinearScaleOptions, type Scale,
} from "chart.js";
import annotation from "chartjs-plugin-annotation";
import { make } from "../dom";
import { formatBytes } from "./format";

/** A colour of the style sheet, resolved for the theme in use. */
export function colour(name: string): string {
  const probe = document.body.appendChild(make("span"));
  probe.style.color = `var(--${name})`;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

export function faded(rgb: string, alpha: number): string {
  return rgb.replace("rgb(", "rgba(").replace(")", `, ${alpha})`);
}

// The first five are from Okabe and Ito's colour-blind-safe set. None is red, which marks trouble.
const SERIES = [
  "0, 132, 200", "0, 158, 115", "230, 159, 0", "204, 121, 167", "86, 180, 233",
  "133, 102, 214", "153, 153, 51", "160, 110, 70", "70, 200, 190", "170, 68, 153", "125, 200, 80",
];

export function seriesColour(index: number): string {
  return `rgb(${SERIES[index % SERIES.length]})`;
}

export const AXIS_WIDTH = 72; // The same in every chart, so that stacked ones line up.

export const valueAxis = {
  beginAtZero: true,
  border: { display: false },
  afterFit: (scale: Scale) => void (scale.width = AXIS_WIDTH),
};

/** A size axis up to `highest`, with ticks at round binary sizes. */
export function bytesAxis(highest: number, mostTicks = 9) {
  const stepSize = 2 ** Math.ceil(Math.log2(Math.max(highest, 1024) / mostTicks));
  const ticks: Partial<LinearScaleOptions["ticks"]> = {
    stepSize,
    includeBounds: false,
    callback: (value) => formatBytes(Number(value)),
  };
  return { ...valueAxis, min: 0, max: Math.max(highest, 1024) * 1.12, ticks };
}

Chart.register(
  Filler, LinearScale, LineController, LineElement, PointElement, Tooltip, annotation,
);
Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.color = colour("muted");
Chart.defaults.borderColor = faded(colour("border"), 0.7);
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.elements.line.borderWidth = 1.4;
Chart.defaults.elements.line.borderJoinStyle = "round";
Chart.defaults.elements.point.radius = 0;
