/** The headline figures. */

import { formatBytes, formatTime } from "../charts/format";
import { find, make } from "../dom";
import type { Latest, Series, Treemap } from "./data";

const OLD_SECONDS = 2 * 3600; // A large fleet's totals are up to an hour old.
const UNSEEN_SHARE = 0.02; // With more of the use unseen, its share of the request would mislead.

export function count(number: number, noun: string): string {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** Use as a share of the request, counting only replicas that have a request. */
export function shareUsed({ used, requested, unrequested, unseen }: Latest): string {
  return requested && unseen <= UNSEEN_SHARE * used ? `${Math.round((100 * (used - unrequested)) / requested)}%` : "";
}

export function showFigures(root: HTMLElement, { now, incidents, incident_workloads, start, end, length }: Series): void {
  const isOld = Date.now() / 1000 - now.at > OLD_SECONDS;
  show(root, "used", formatBytes(now.used), [
    isOld ? `on ${formatTime(now.at, "d LLL yyyy, HH:mm")}` : `by ${count(now.replicas, "replica")}`,
    now.unseen && `${formatBytes(now.unseen)} not reporting`,
  ]);
  show(root, "requested", now.requested ? formatBytes(now.requested) : null, [
    now.requested ? shareUsed(now) && `${shareUsed(now)} of it used` : "no request is set or known",
    now.requested && now.unrequested && `${formatBytes(now.unrequested)} in use has no request`,
  ]);
  const total = incidents.reduce((sum, slot) => sum + slot.count, 0);
  const last = incidents[0]?.items[0];
  show(root, "incidents", end > start ? total.toLocaleString("en") : null, [
    end > start && `in ${length}${incident_workloads ? `, on ${count(incident_workloads, "workload")}` : ""}`,
    last && make("a", { href: last.url ?? "", textContent: `Latest: ${last.title}` }),
  ]);
  find(root, "[data-figure=incidents] b").classList.toggle("urgent", total > 0);
}

export function showReclaimable(root: HTMLElement, { reclaimable, worth }: Treemap): void {
  show(root, "reclaimable", reclaimable, reclaimable ? worth : ["no advice to count yet"]);
}

function show(root: HTMLElement, name: string, value: string | null, notes: (string | HTMLElement | false | 0 | undefined)[]): void {
  const lines = notes.flatMap((note) => {
    if (!note) return [];
    const line = make("small");
    line.append(note);
    line.title = line.textContent;
    return [line];
  });
  const about = make("span");
  about.append(...lines);
  find(root, `[data-figure=${name}] dd`).replaceChildren(make("b", { textContent: value ?? "–" }), about);
}
