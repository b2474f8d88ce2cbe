/** The workload page. The address holds the whole view, so that any view can be linked to. */

import { caption, drawCalendar, drawSide, type TimeChart } from "./charts/calendar";
import type { Calendar, Side } from "./charts/data";
import { formatTime, iso } from "./charts/format";
import { sharedPointer } from "./charts/pointer";
import { drawStack } from "./charts/stack";
import { find, make, onClick, request } from "./dom";

interface View extends Calendar {
  measures: { name: string; label: string; chosen: boolean }[];
  sides: Side[];
  deploys: number[];
  tables: string;
}

const SHORTEST_SECONDS = 30;

export function start(root: HTMLElement): void {
  const canvas = find<HTMLCanvasElement>(root, "[data-calendar]");
  const choice = find<HTMLSelectElement>(root, "[data-replica]");
  const status = find(root, "[data-caption]");
  let view: View | undefined;
  let charts: TimeChart[] = [];
  let loading = new AbortController();

  const pointer = sharedPointer({
    click: (time, reach) => annotate(snapped(view, time, reach)),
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
    navigate({ range: "", start: iso(Math.max(from, 0)), end: iso(to) });
  }

  async function load(): Promise<void> {
    loading.abort();
    const { signal } = (loading = new AbortController());
    const url = new URL(root.dataset.url ?? "", location.href);
    url.search = location.search;
    setBusy(root, true);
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
    charts = [...drawStack(root, view, pointer, focus), drawCalendar(canvas, view, pointer, focus)];
    offerReplicas(choice, view, focus.replica);
    const sides = find(root, "[data-sides]");
    sides.replaceChildren();
    for (const side of view.sides) {
      const title = `${side.label}, ${side.unit}`;
      sides.append(make("p", { className: "caption", textContent: title }));
      const frame = sides.appendChild(make("div", { className: "chart side" }));
      const sideCanvas = frame.appendChild(make("canvas", { role: "img", ariaLabel: title }));
      charts.push(drawSide(sideCanvas, side, view, pointer));
    }
    status.textContent = caption(view);
    find(document, "[data-tables]").innerHTML = view.tables;
    find(root, "[data-measures]").replaceChildren(
      ...view.measures.map(({ name, label, chosen }) =>
        make("button", { value: name, textContent: label, ariaPressed: String(chosen) }),
      ),
    );
    press(root, "range", query.has("start") ? null : (query.get("range") ?? ""));
  }

  onClick(root, "[data-range]", ({ dataset }) =>
    navigate({ range: dataset.range ?? "", start: "", end: "" }),
  );
  onClick(root, "[data-measures] button", (button) =>
    navigate({ measure: (button as HTMLButtonElement).value }),
  );
  onClick(root, "[data-zoom-out]", () => {
    if (view) zoom(1.5 * view.start - view.end / 2, 1.5 * view.end - view.start / 2);
  });
  onClick(root, "[data-drag]", ({ dataset }) => press(root, "drag", dataset.drag ?? ""));
  onClick(root, "[data-annotate]", () => annotate(view?.end ?? Date.now() / 1000));
  choice.addEventListener("change", () => navigate({ replica: choice.value }));
  addEventListener("popstate", () => void load());
  void load();
}

function setBusy(root: HTMLElement, busy: boolean): void {
  for (const frame of root.querySelectorAll(".chart:not(.side)")) frame.ariaBusy = String(busy);
}

function offerReplicas(choice: HTMLSelectElement, { stack }: View, chosen: string | null): void {
  const names = [...new Set([...(stack?.choices ?? []), chosen ?? ""])].filter(Boolean);
  choice.replaceChildren(new Option("Largest replica", ""), ...names.map((name) => new Option(name, name)));
  choice.value = chosen ?? "";
  choice.hidden = !chosen && names.length < 2;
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
  const distance = (moment: number) => Math.abs(moment - time);
  return moments.filter((at) => distance(at) <= reach).sort((a, b) => distance(a) - distance(b))[0] ?? time;
}

function annotate(from: number, to?: number): void {
  const dialog = document.querySelector<HTMLDialogElement>("#annotate");
  if (!dialog) return; // A viewer.
  const local = (time?: number) => (time === undefined ? "" : formatTime(time, "yyyy-LL-dd'T'HH:mm:ss"));
  const values = {
    start: local(from),
    end: local(to),
    kind: to === undefined ? "deploy" : "incident",
    next: location.pathname + location.search,
  };
  for (const [name, value] of Object.entries(values)) {
    find<HTMLInputElement>(dialog, `[name=${name}]`).value = value;
  }
  dialog.showModal();
}
