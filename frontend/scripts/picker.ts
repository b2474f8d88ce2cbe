/** Finds workloads as their name is typed. Without it, the Find button asks for the page again. */

import { find, make, request } from "./dom";
import { afterTyping } from "./suggestions";

export function start(root: HTMLElement): void {
  const input = find<HTMLInputElement>(root, "[type=search]");
  const results = find(root, "[data-results]");
  const ticked = find(root, "[data-ticked]");
  const boxes = (within: HTMLElement) => [...within.querySelectorAll<HTMLInputElement>("[name=covers]")];
  find(root, "[name=find]").remove();

  function show(fresh: Element[]): void {
    for (const box of boxes(results)) if (box.checked) ticked.append(box.closest("li") ?? box);
    results.replaceChildren(...fresh);
    for (const box of boxes(results)) {
      const twin = boxes(ticked).find((one) => one.value === box.value);
      (twin?.checked ? box : twin)?.closest("li")?.remove();
    }
    find(root, "[role=status]").textContent = results.querySelector("p")?.textContent ?? "";
  }

  const settled = afterTyping(input, async (query, signal) => {
    try {
      const html = await (await request(`${root.dataset.url}?${query}`, { signal })).text();
      show([...make("div", { innerHTML: html }).children]);
    } catch (error) {
      if (!signal.aborted) show([make("p", { className: "errorlist", textContent: (error as Error).message })]);
    }
  });

  async function tickTheFirst(): Promise<void> {
    await settled();
    const [first] = boxes(results);
    if (!first) return;
    first.checked = true;
    input.value = "";
    show([]);
  }

  root.addEventListener("keydown", (event) => {
    const target = event.target as HTMLInputElement;
    const stops = [input, ...boxes(results)];
    if (event.key === "Enter") {
      if (target === input) void tickTheFirst();
      else target.click();
    } else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      stops[stops.indexOf(target) + (event.key === "ArrowDown" ? 1 : -1)]?.focus();
    } else return;
    event.preventDefault();
  });
}
