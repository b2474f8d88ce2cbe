/** Kills, crashes and restarts, gathered so that a crash loop is one label. */

import type { Calendar, Kill, Mark } from "./data";

const BURST_PIXELS = 160; // Two labels' width, since one at the right edge points left.

/** A link that was shared before charts had `kills` has them only as folded incidents. */
export function killsOf({ kills, annotations }: Calendar): Kill[] {
  const incidents = annotations.filter(({ kind, folded }) => folded && kind === "incident");
  return kills ?? incidents.map(({ start, title }) => ({ at: start, kind: "kill", label: title, replica: "", count: 1 }));
}

export function killTone({ kind }: Kill): string {
  return kind === "restart" ? "restart" : "kill";
}

export function killTitle(label: string, count: number): string {
  return count > 1 ? `${label} ×${count.toLocaleString("en")}` : label;
}

/** One label for each burst of one kind, placed at its first event and linked to its latest. */
export function killLabels(data: Calendar, width: number): Pick<Mark, "start" | "title" | "kind" | "url">[] {
  const reach = (BURST_PIXELS * (data.end - data.start)) / width;
  const bursts: { start: number; count: number; latest: Kill }[] = [];
  for (const kill of killsOf(data).toSorted((a, b) => a.at - b.at)) {
    const burst = bursts.findLast(({ latest }) => latest.label === kill.label && kill.at - latest.at <= reach);
    if (burst) Object.assign(burst, { count: burst.count + kill.count, latest: kill });
    else bursts.push({ start: kill.at, count: kill.count, latest: kill });
  }
  return bursts.map(({ start, count, latest }) => ({ start, title: killTitle(latest.label, count), kind: killTone(latest), url: latest.url }));
}

/** A factor on the axis, so that the labels of kills stay clear of the highest line and its own label. */
export function roomForKills(data: Calendar): number {
  return killsOf(data).length && data.advised?.length ? 1.15 : 1;
}
