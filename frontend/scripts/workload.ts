/** The workload page. The URL holds the whole view, so that any view can be linked to. */

import { caption, drawCalendar, drawSide, highlight, type TimeChart } from "./charts/calendar";
import type { Calendar, Point, Side } from "./charts/data";
import { formatTime, iso } from "./charts/format";
import { sharedPointer } from "./charts/pointer";
import { drawStack } from "./charts/stack";
import { find, make, onClick, replaceKeepingFocus, request } from "./dom";
import { listenToPods, markPod, showPods } from "./pod_table";

interface View extends Calendar {
  measures: { name: string; label: string; chosen: boolean }[];
  sides: Side[];
  deploys: number[];
  newest: number;
  later: number;
  pods: string;
  tables: string;
}

const SHORTEST_SECONDS = 30;

export function start(root: HTMLElement): void {
  const canvas = find<HTMLCanvasElement>(root, "[data-calendar]");
  const [pods, days] = [find(root, "[data-pods]"), find(document, "[data-days]")];
  const status = find(root, "[data-caption]");
  let view: View | undefined;
  let charts: TimeChart[] = [];
  let lines: TimeChart | undefined;
  let [picked, highlighted]: (string | null)[] = [null, null];
  let loading = new AbortController();

  const pointer = sharedPointer({
    click(time, reach) {
      if (root.querySelector("canvas[data-link]")) return; // The click is on a label, which has its own link.
      const kill = nearest(view?.kills ?? [], ({ at }) => at, time, reach / 2);
      if (kill?.url) location.assign(kill.url);
      else annotate(snapped(view, time, reach));
    },
    drag(from, to, shift) {
      const annotating = root.querySelector("[data-drag=annotate][aria-pressed=true]");
      if (shift || annotating) annotate(from, to);
      else zoom(from, Math.max(to, from + SHORTEST_SECONDS));
    },
  });

  function navigate(changes: Record<string, string>): void {
    const url = new URL(location.href);
    for (const [name, value] of Object.entries(changes)) {
      if (value) url.searchParams.set(name, value);
      else url.searchParams.delete(name);
    }
    history.pushState(null, "", url);
    void load();
  }

  function zoom(from: number, to: number): void {
    navigate({ page: "", range: "", start: iso(Math.max(from, 0)), end: iso(to) });
  }

  async function load(): Promise<void> {
    loading.abort();
    const { signal } = (loading = new AbortController());
    const url = new URL(root.dataset.url ?? "", location.href);
    url.search = location.search;
    setBusy(root, true);
    const measure = url.searchParams.get("measure") ?? "";
    if (measure !== days.dataset.measure) void loadDays(days, measure, "1");
    try {
      view = (await (await request(url.href, { signal })).json()) as View;
      show(view, url.searchParams);
    } catch (error) {
      if (signal.aborted) return;
      status.replaceChildren(make("strong", { className: "urgent", textContent: (error as Error).message }));
    }
    setBusy(root, false);
  }

  function show(view: View, query: URLSearchParams): void {
    charts.forEach((chart) => chart.destroy());
    const focus = { replica: query.get("replica"), finding: Number(query.get("finding")) || null };
    charts = drawStack(root, view, pointer, focus);
    charts.push((lines = drawCalendar(canvas, view, pointer, focus)));
    picked = highlighted = focus.replica;
    showPods(pods, view.pods);
    const sides = find(root, "[data-sides]");
    sides.replaceChildren();
    for (const side of view.sides) {
      const title = `${side.label}, ${side.unit}`;
      sides.append(make("p", { className: "caption", textContent: title }));
      const frame = sides.appendChild(make("div", { className: "chart side" }));
      const sideCanvas = frame.appendChild(make("canvas", { role: "img", ariaLabel: title }));
      charts.push(drawSide(sideCanvas, side, view, pointer));
    }
    status.textContent = caption(view) + (view.later ? " Later annotations are in the table below." : "");
    find(document, "[data-tables]").innerHTML = view.tables;
    find(root, "[data-measures]").replaceChildren(
      ...view.measures.map(({ name, label, chosen }) =>
        make("button", { value: name, textContent: label, ariaPressed: String(chosen) }),
      ),
    );
    press(root, "range", query.has("start") ? null : (query.get("range") ?? ""));
  }

  onClick(root, "[data-range]", ({ dataset }) =>
    navigate({ page: "", range: dataset.range ?? "", start: "", end: "" }),
  );
  onClick(root, "[data-measures] button", (button) =>
    navigate({ measure: (button as HTMLButtonElement).value }),
  );
  onClick(root, "[data-zoom-out]", () => {
    if (!view) return;
    const length = view.end - view.start;
    const end = Math.min(view.end + length / 2, Math.max(view.end, view.newest));
    zoom(end - 2 * length, end);
  });
  onClick(root, "[data-drag]", ({ dataset }) => press(root, "drag", dataset.drag ?? ""));
  onClick(root, "[data-annotate]", () => annotate(Math.min(view?.end ?? Infinity, view?.newest || Infinity, Date.now() / 1000)));
  onClick(days, "[data-days-page]", ({ dataset }) => void loadDays(days, days.dataset.measure ?? "", dataset.daysPage ?? ""));
  listenToPods(pods, {
    navigate,
    highlight(replica) {
      const wanted = replica ?? picked ?? null;
      if (lines && view && wanted !== highlighted) highlight(lines, view, (highlighted = wanted));
    },
  });
  canvas.addEventListener("pointermove", ({ offsetY }) => markPod(pods, replicaAt(lines, offsetY)));
  canvas.addEventListener("pointerleave", () => markPod(pods, null));
  addEventListener("popstate", () => void load());
  void load();
}

function setBusy(root: HTMLElement, busy: boolean): void {
  for (const frame of root.querySelectorAll(".chart:not(.side)")) frame.ariaBusy = String(busy);
}

/** Loads the daily table separately, since it does not depend on the charts' range. */
async function loadDays(days: HTMLElement, measure: string, page: string): Promise<void> {
  days.dataset.measure = measure;
  const url = new URL(days.dataset.days ?? "", location.href);
  url.search = new URLSearchParams({ measure, page }).toString();
  try {
    const html = await (await request(url.href)).text();
    if (days.dataset.measure === measure) replaceKeepingFocus(days, html);
  } catch (error) {
    delete days.dataset.measure;
    days.replaceChildren(make("p", { className: "notice error", textContent: (error as Error).message }));
  }
}

function replicaAt(chart: TimeChart | undefined, y: number): string | null {
  const point = nearest(chart?.getActiveElements() ?? [], ({ element }) => element.y, y, 12);
  const drawn: Point | undefined = point && chart?.data.datasets[point.datasetIndex]?.data[point.index];
  return drawn?.name ?? null;
}

function press(root: HTMLElement, name: string, value: string | null): void {
  for (const button of root.querySelectorAll<HTMLElement>(`[data-${name}]`)) {
    button.ariaPressed = String(button.dataset[name] === value);
  }
}

/** A pixel can be an hour wide, so a click beside a deploy or a step means that moment. */
function snapped(view: View | undefined, time: number, reach: number): number {
  const steps = view?.findings.filter((finding) => finding.kind === "step") ?? [];
  const moments = [...(view?.deploys ?? []), ...steps.map((step) => step.start)];
  return nearest(moments, (at) => at, time, reach) ?? time;
}

function nearest<Item>(items: Item[], place: (item: Item) => number, to: number, reach: number): Item | undefined {
  const distance = (item: Item) => Math.abs(place(item) - to);
  return items.filter((item) => distance(item) <= reach).sort((a, b) => distance(a) - distance(b))[0];
}

function annotate(from: number, to?: number): void {
  const dialog = document.querySelector<HTMLDialogElement>("#annotate");
  if (!dialog) return; // Viewers cannot annotate.
  const local = (time?: number) => (time === undefined ? "" : formatTime(time, "yyyy-LL-dd'T'HH:mm:ss"));
  const values = {
    start: local(from),
    end: local(to),
    kind: to === undefined ? "deploy" : "incident",
  };
  for (const [name, value] of Object.entries(values)) {
    find<HTMLInputElement>(dialog, `[name=${name}]`).value = value;
  }
  dialog.showModal();
}
