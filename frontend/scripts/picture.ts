/** A comparison as one PNG: its words, then its charts. */

import { Chart } from "chart.js";
import { KEY_HEIGHT, KEY_WIDTH } from "./charts/legend";
import { colour } from "./charts/theme";
import { find, make } from "./dom";

const [WIDTH, CHART_HEIGHT, LEGEND_ROW, MARGIN, SCALE] = [1200, 340, 22, 32, 2];
const FONTS: Record<string, [weight: number, pixels: number]> = { title: [700, 24], heading: [700, 21] };

export function savePicture(name: string): void {
  const canvas = make("canvas");
  const pen = canvas.getContext("2d");
  if (!pen) return;
  const height = paint(pen); // Once to measure, since sizing a canvas clears it.
  Object.assign(canvas, { width: WIDTH * SCALE, height: height * SCALE });
  pen.scale(SCALE, SCALE);
  pen.fillStyle = colour("card");
  pen.fillRect(0, 0, WIDTH, height);
  paint(pen);
  make("a", { href: canvas.toDataURL(), download: `${name}.png` }).click();
}

function paint(pen: CanvasRenderingContext2D): number {
  let y = MARGIN;
  for (const part of document.querySelectorAll<HTMLElement>("[data-exported], .card:has(canvas) :is(h2, .chart canvas, .legend, .caption)")) {
    if (part.closest("[hidden]")) continue;
    if (part instanceof HTMLCanvasElement) {
      y += paintChart(pen, part, y) + 4;
      continue;
    }
    if (part.matches(".legend")) {
      y = paintLegend(pen, part, y);
      continue;
    }
    const [weight, pixels] = FONTS[part.dataset.exported ?? ""] ?? [part.matches("h2") ? 700 : 400, part.matches(".caption") ? 13 : 16];
    pen.font = `${weight} ${pixels}px ${getComputedStyle(part).fontFamily}`;
    pen.fillStyle = getComputedStyle(part.querySelector("strong") ?? part).color;
    const badge = part.querySelector(".badge")?.textContent;
    const text = badge ? `${part.firstChild?.textContent} (${badge.toLowerCase()})` : part.textContent;
    for (const line of wrapped(pen, text)) {
      y += pixels * 1.4;
      pen.fillText(line, MARGIN, y - pixels * 0.4);
    }
    y += 10;
  }
  return y + MARGIN;
}

/** Redrawn at the picture's size, so that it is as sharp from a phone as from a desk. */
function paintChart(pen: CanvasRenderingContext2D, canvas: HTMLCanvasElement, y: number): number {
  const chart = Chart.getChart(canvas);
  if (!chart) return 0;
  const height = canvas.matches(".stacked [data-calendar]") ? CHART_HEIGHT / 2 : CHART_HEIGHT;
  chart.options.devicePixelRatio = SCALE;
  chart.resize(WIDTH - 2 * MARGIN, height);
  pen.drawImage(canvas, MARGIN, y, WIDTH - 2 * MARGIN, height);
  chart.resize();
  return height;
}

function paintLegend(pen: CanvasRenderingContext2D, legend: HTMLElement, top: number): number {
  let [x, y] = [MARGIN, top];
  pen.font = `14px ${getComputedStyle(legend).fontFamily}`;
  pen.fillStyle = colour("text");
  for (const entry of legend.children) {
    const width = KEY_WIDTH + 6 + pen.measureText(entry.textContent).width;
    if (x + width > WIDTH - MARGIN) [x, y] = [MARGIN, y + LEGEND_ROW];
    pen.drawImage(find<HTMLCanvasElement>(entry, "canvas"), x, y + 5, KEY_WIDTH, KEY_HEIGHT);
    pen.fillText(entry.textContent, x + KEY_WIDTH + 6, y + 16);
    x += width + 20;
  }
  return y + LEGEND_ROW + 4;
}

function wrapped(pen: CanvasRenderingContext2D, text: string): string[] {
  const lines: string[] = [];
  for (const word of text.trim().split(/\s+/)) {
    const longer = `${lines.at(-1)} ${word}`;
    if (lines.length && pen.measureText(longer).width <= WIDTH - 2 * MARGIN) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  return lines;
}
