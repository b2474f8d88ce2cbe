/** The charts of a comparison. The page carries their data, so a shared link needs no other address. */

import { caption, drawCalendar } from "./charts/calendar";
import type { Calendar } from "./charts/data";
import { formatTime } from "./charts/format";
import { legendEntry } from "./charts/legend";
import { drawOverlay, sideColour, type Overlay } from "./charts/overlay";
import { sharedPointer } from "./charts/pointer";
import { drawStack } from "./charts/stack";
import { find, onClick } from "./dom";
import { savePicture } from "./picture";

interface Drawing {
  calendar: Calendar | null;
  sides: Overlay[];
  checked: [number, number] | null;
  limit: number | null;
  file: string;
}

export function start(root: HTMLElement): void {
  const { calendar, sides, checked, limit, file } = JSON.parse(find(root, "#drawing").textContent) as Drawing;
  if (calendar) {
    const form = root.querySelector<HTMLFormElement>("[data-windows]");
    const pointer = sharedPointer(form ? { drag: (from, to) => setWindow(form, from, to) } : {});
    drawStack(root, calendar, pointer);
    drawCalendar(find<HTMLCanvasElement>(root, "[data-calendar]"), calendar, pointer);
    find(root, "[data-caption]").textContent = caption(calendar);
  }
  const canvas = root.querySelector<HTMLCanvasElement>("[data-overlay]");
  if (canvas) {
    drawOverlay(canvas, sides, checked, limit);
    const entries = sides.map(({ name }, index) => legendEntry(name, { borderColor: sideColour(index), borderWidth: 4 }));
    find(root, "[data-legend]").append(...entries);
  }
  onClick(document, "[data-png]", () => savePicture(file));
}

/** A drag belongs to the side of the change that holds most of it, and stops at the change. */
function setWindow(form: HTMLFormElement, from: number, to: number): void {
  const at = Number(form.dataset.at);
  const side = (from + to) / 2 < at ? "before" : "after";
  const edges = side === "before" ? { start: from, end: Math.min(to, at - 1) } : { start: Math.max(from, at), end: to };
  for (const [edge, time] of Object.entries(edges)) {
    find<HTMLInputElement>(form, `[name=${side}_${edge}]`).value = formatTime(time, "yyyy-LL-dd'T'HH:mm:ss");
  }
  find<HTMLDetailsElement>(form, "details").open = true;
  find(form, `[name=${side}_start]`).focus({ preventScroll: true });
}
