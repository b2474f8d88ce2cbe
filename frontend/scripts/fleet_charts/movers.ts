/** The panel of what grew and shrank. The server writes its table. */

import { DateTime } from "luxon";
import { formatTime, iso, zone } from "../charts/format";
import { find } from "../dom";

/** Returns the starts of the two intervals that were compared. */
export function showMovers(panel: HTMLElement, html: string): [number, number] {
  find(panel, "[data-moved]").innerHTML = html;
  const { before, after } = find(panel, ".movers").dataset;
  for (const [name, time] of Object.entries({ from: before, to: after })) {
    const input = find<HTMLInputElement>(panel, `[name=${name}]`);
    if (input !== document.activeElement) input.value = formatTime(Number(time), "yyyy-LL-dd'T'HH:mm");
  }
  return [Number(before), Number(after)];
}

export function enteredRange(form: HTMLFormElement): Record<string, string> {
  const inputs = [...form.querySelectorAll("input")];
  return Object.fromEntries(inputs.map(({ name, value }) => [name, iso(Math.max(DateTime.fromISO(value, { zone }).toSeconds(), 0))]));
}
