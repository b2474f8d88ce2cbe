/** The table of pods as the charts' legend and picker. The server renders it. */

import { seriesColour } from "./charts/theme";
import { onClick, replaceKeepingFocus } from "./dom";

interface Actions {
  navigate(changes: Record<string, string>): void;
  highlight(replica: string | null): void;
}

export function listenToPods(table: HTMLElement, actions: Actions): void {
  const podOf = (target: EventTarget | null) =>
    (target instanceof Element && target.closest<HTMLElement>("[data-pod]")?.dataset.pod) || null;
  onClick(table, "[data-pod]", (row, { target }) => {
    // Selecting a name in order to copy it is not a pick.
    if ((target as Element).closest("a") || getSelection()?.toString()) return;
    actions.navigate({ replica: row.querySelector("[aria-pressed=true]") ? "" : (podOf(row) ?? "") });
  });
  onClick(table, "[data-view]", (button) => {
    const name = button.dataset.view ?? "";
    actions.navigate({ ...(name === "sort" && { page: "" }), [name]: (button as HTMLButtonElement).value });
  });
  table.addEventListener("submit", (event) => {
    event.preventDefault();
    actions.navigate({ page: "", find: new FormData(event.target as HTMLFormElement).get("find") as string });
  });
  table.addEventListener("input", ({ target }) => {
    if (!(target as HTMLInputElement).value) actions.navigate({ page: "", find: "" });
  });
  for (const type of ["pointerover", "focusin"]) table.addEventListener(type, ({ target }) => actions.highlight(podOf(target)));
  for (const type of ["pointerleave", "focusout"]) table.addEventListener(type, () => actions.highlight(null));
  table.addEventListener("keydown", (event) => {
    const row = (event.target as Element).closest("[data-pod]");
    const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
    if (!next) return;
    event.preventDefault();
    next.querySelector("button")?.focus();
  });
}

export function showPods(table: HTMLElement, html: string): void {
  const scroller = () => table.querySelector(".scroll") ?? table;
  const [{ scrollTop, scrollLeft }, names] = [scroller(), podNames(table)];
  replaceKeepingFocus(table, html);
  for (const swatch of table.querySelectorAll<HTMLElement>("[data-line]")) {
    swatch.style.background = seriesColour(Number(swatch.dataset.line));
  }
  const picked = table.querySelector("[aria-pressed=true]")?.closest("tr");
  const toPicked = picked ? picked.offsetTop - scroller().clientHeight / 2 : 0;
  scroller().scrollTo(scrollLeft, podNames(table) === names ? scrollTop : toPicked);
}

/** Marks the row of the line that the pointer is on. */
export function markPod(table: HTMLElement, replica: string | null): void {
  for (const row of table.querySelectorAll<HTMLElement>("[data-pod]")) {
    row.classList.toggle("pointed", row.dataset.pod === replica);
  }
}

function podNames(table: HTMLElement): string {
  return [...table.querySelectorAll<HTMLElement>("[data-pod]")].map((row) => row.dataset.pod).join();
}
