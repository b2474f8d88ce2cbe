/** Changes and incidents, in a lane above the chart. Each mark opens a list of links. */

import type { Chart } from "chart.js";
import { formatTime } from "../charts/format";
import { find, make } from "../dom";
import type { Item, Series, Slot } from "./data";
import { count } from "./figures";

const MARK_PIXELS = 26;
const LEAST_TITLE_PIXELS = 60;

interface Placed extends Slot {
  x: number;
}

export function drawMarks(lane: HTMLElement, { chartArea, scales }: Chart, { changes, incidents }: Series): void {
  const x = (time: number) => Math.max(scales.x?.getPixelForValue(time * 1000) ?? 0, chartArea.left);
  const rows = [[changes, "change"], [incidents, "incident"]] as const;
  lane.replaceChildren(...rows.filter(([slots]) => slots.length).map(([slots, noun]) => {
    const row = make("div", { className: noun });
    row.append(make("small", { textContent: `${noun}s` }));
    joined(slots, x).forEach((slot, index, all) => {
      const room = (all[index + 1]?.x ?? lane.clientWidth) - slot.x;
      row.append(...mark(slot, noun, room));
    });
    return row;
  }));
}

/** Places marks from left to right, merging those that would overlap. */
function joined(slots: Slot[], x: (time: number) => number): Placed[] {
  const placed: Placed[] = [];
  for (const slot of slots.toReversed()) {
    const [last, at] = [placed.at(-1), x(slot.items.at(-1)?.start ?? 0)];
    if (last && at - last.x < MARK_PIXELS) Object.assign(last, { count: last.count + slot.count, items: [...slot.items, ...last.items] });
    else placed.push({ ...slot, x: at });
  }
  return placed;
}

function mark({ x, count: number, items }: Placed, noun: string, room: number): HTMLElement[] {
  const first = items.at(-1);
  const about = number === 1 ? (first?.title ?? "") : count(number, noun);
  const title = `${formatTime(first?.start ?? 0, "d LLL, HH:mm")}: ${about}`;
  const button = make("button", { title });
  button.append(make("i", { textContent: number > 99 ? "99+" : String(number) }));
  if (noun === "change" && room > MARK_PIXELS + LEAST_TITLE_PIXELS) button.append(make("span", { textContent: first?.title }));
  button.append(make("span", { className: "unseen", textContent: title }));
  Object.assign(button.style, { left: `${x}px`, maxWidth: `${Math.max(room - 4, MARK_PIXELS)}px` });

  const list = make("ul", { popover: "auto" });
  list.append(...items.map(entry));
  if (number > items.length) {
    const { href } = find<HTMLAnchorElement>(document, "[data-figure=incidents] dt a");
    list.appendChild(make("li")).append(`${number - items.length} more.`, make("a", { href, textContent: "All incidents" }));
  }
  button.popoverTargetElement = list;
  list.addEventListener("beforetoggle", () => {
    const { left, bottom } = button.getBoundingClientRect();
    Object.assign(list.style, { top: `${bottom + scrollY + 4}px`, left: `max(8px, min(${left}px, 100vw - 27rem))` });
  });
  return [button, list];
}

function entry({ start, title, url }: Item): HTMLElement {
  const item = make("li");
  const time = make("time", { textContent: formatTime(start, "d LLL, HH:mm") });
  item.append(time, url ? make("a", { href: url, textContent: title }) : title);
  return item;
}
