/** Suggests matches as a name is typed, where there are too many names to list. */

import { make, request } from "./dom";

const PAUSE_MS = 150;

/** Calls `ask` when typing pauses, and aborts it when typing goes on. Returns a way to wait for it. */
export function afterTyping(
  input: HTMLInputElement,
  ask: (query: URLSearchParams, signal: AbortSignal) => Promise<void>,
): () => Promise<void> {
  let [latest, done] = [new AbortController(), Promise.resolve()];
  input.addEventListener("input", () => {
    latest.abort();
    const { signal } = (latest = new AbortController());
    done = new Promise((resolve) => setTimeout(resolve, PAUSE_MS)).then(async () => {
      if (!signal.aborted) await ask(new URLSearchParams({ q: input.value }), signal);
    });
  });
  return () => done;
}

export function offerSuggestions(): void {
  document.querySelectorAll<HTMLInputElement>("input[data-suggestions]").forEach((input, index) => {
    const list = make("datalist", { id: `suggestions-${index}` });
    input.after(list);
    input.setAttribute("list", list.id);
    input.autocomplete = "off";
    afterTyping(input, async (query, signal) => {
      const names = await request(`${input.dataset.suggestions}?${query}`, { signal })
        .then((response) => response.json() as Promise<string[]>)
        .catch(() => []); // The name can still be typed in full.
      if (!signal.aborted) list.replaceChildren(...names.map((value) => make("option", { value })));
    });
  });
}
