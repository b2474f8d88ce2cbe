/** The charts that the Fleet page opens on. The address holds the whole view. */

import { iso } from "./charts/format";
import { find, make, onClick, request } from "./dom";
import { keepViewInLinks, viewWith } from "./fleet_charts/address";
import type { Series, Treemap } from "./fleet_charts/data";
import { showFigures, showReclaimable } from "./fleet_charts/figures";
import { enteredRange, showMovers } from "./fleet_charts/movers";
import { seriesChart } from "./fleet_charts/series";
import { treemap } from "./fleet_charts/treemap";

const WAITING_MS = 3000;

export function start(root: HTMLElement): void {
  const panel = (name: string) => find(root, `[data-panel=${name}]`);
  const choice = find<HTMLSelectElement>(root, "[data-by]");
  const chart = seriesChart(panel("series"), (from, to) => navigate({ from: iso(from), to: iso(to) }));
  const tiles = treemap(panel("treemap"));
  const asked = new Map<string, { query: string; loading: AbortController }>();
  let series: Series | null = null;
  let compared: [number, number] | null = null;

  function navigate(changes: Record<string, string>): void {
    history.pushState(null, "", viewWith(changes));
    update();
  }

  /** Fetches a panel's data, unless only its looks or the parameters in `ignored` have changed. */
  function load(name: string, ignored: string[], errors: string, show: (response: Response) => Promise<void>): void {
    const url = new URL(root.dataset[name] ?? "", location.href);
    url.search = viewWith(Object.fromEntries([...ignored, "colour", "requested"].map((parameter) => [parameter, ""]))).search;
    if (asked.get(name)?.query === url.search) return;
    asked.get(name)?.loading.abort();
    const loading = new AbortController();
    asked.set(name, { query: url.search, loading });
    panel(name).ariaBusy = "true";
    request(url.href, { signal: loading.signal }).then(show).catch(({ message }: Error) => {
      if (loading.signal.aborted) return;
      asked.delete(name);
      find(root, errors).replaceChildren(make("strong", { className: "urgent", textContent: message }));
    }).finally(() => loading.signal.aborted || (panel(name).ariaBusy = "false"));
  }

  function drawSeries(): void {
    if (series) chart.draw(series, new URLSearchParams(location.search).get("requested") !== "off");
  }

  function update(): void {
    const query = new URLSearchParams(location.search);
    const isComparing = query.has("from");
    press(root, "range", query.has("start") ? "" : (query.get("range") ?? "7d"));
    press(root, "colour", query.get("colour") === "risk" ? "risk" : "waste");
    panel("movers").hidden = !isComparing;
    panel("treemap").hidden = isComparing;
    tiles.colourBy(query.get("colour") === "risk" ? "risk" : "waste");
    load("series", ["from", "to"], "[data-caption]", async (response) => {
      series = (await response.json()) as Series | null;
      root.hidden = !series;
      if (!series) return;
      choice.value = series.by;
      showFigures(root, series);
      drawSeries();
    });
    load("treemap", ["from", "to", "range", "start", "end"], "[data-tiles]", async (response) => {
      const data = (await response.json()) as Treemap;
      showReclaimable(root, data);
      tiles.draw(data);
    });
    if (isComparing) {
      load("movers", ["by"], "[data-moved]", async (response) => {
        chart.select((compared = showMovers(panel("movers"), await response.text())));
      });
    } else {
      asked.get("movers")?.loading.abort();
      asked.delete("movers");
      chart.select((compared = null));
    }
  }

  /** New workloads reach the table as they are analyzed, and the charts keep up with it. */
  function followAnalysis(): void {
    if (!document.querySelector("[data-refresh]")) return;
    setTimeout(() => {
      if (!document.hidden && !root.querySelector(":popover-open, [data-panel][aria-busy=true]")) {
        asked.clear();
        update();
      }
      followAnalysis();
    }, WAITING_MS);
  }

  onClick(root, "[data-range]", ({ dataset }) => navigate({ range: dataset.range ?? "", start: "", end: "", from: "", to: "" }));
  onClick(root, "[data-colour]", ({ dataset }) => navigate({ colour: dataset.colour ?? "" }));
  onClick(root, "[data-requested]", ({ ariaPressed }) => {
    navigate({ requested: ariaPressed === "true" ? "off" : "" });
    drawSeries();
  });
  onClick(root, "[data-compare]", () => {
    if (series) navigate({ from: iso(series.start), to: iso(series.end) });
    find(root, "[data-zoom]").focus();
  });
  onClick(root, "[data-close]", () => {
    navigate({ from: "", to: "" });
    find(root, "[data-compare]").focus();
  });
  onClick(root, "[data-zoom]", () => {
    if (compared && series) navigate({ range: "", start: iso(compared[0]), end: iso(compared[1] + series.step - 1) });
  });
  const between = find<HTMLFormElement>(root, "[data-between]");
  between.addEventListener("submit", (event) => event.preventDefault());
  between.addEventListener("change", () => between.checkValidity() && navigate(enteredRange(between)));
  choice.addEventListener("change", () => navigate({ by: choice.value }));
  addEventListener("popstate", () => {
    update();
    drawSeries();
  });
  keepViewInLinks(root);
  update();
  followAnalysis();
}

function press(root: HTMLElement, name: string, value: string): void {
  for (const button of root.querySelectorAll<HTMLElement>(`[data-${name}]`)) {
    button.ariaPressed = String(button.dataset[name] === value);
  }
}
