export function find<Found extends Element = HTMLElement>(root: ParentNode, selector: string): Found {
  const found = root.querySelector<Found>(selector);
  if (!found) throw new Error(`The page has no ${selector}`);
  return found;
}

export function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
): HTMLElementTagNameMap[Tag] {
  return Object.assign(document.createElement(tag), properties);
}

/** Calls `handle` for clicks on matching elements, also ones that are added later. */
export function onClick(
  root: EventTarget,
  selector: string,
  handle: (element: HTMLElement, event: Event) => void,
): void {
  root.addEventListener("click", (event) => {
    const element = (event.target as Element).closest<HTMLElement>(selector);
    if (element) handle(element, event);
  });
}

/** Replaces what is in `root`. Whatever had the focus gets it back, if it has an id. */
export function replaceKeepingFocus(root: HTMLElement, html: string): void {
  const focused = root.contains(document.activeElement) ? document.activeElement?.id : undefined;
  root.innerHTML = html;
  if (focused === undefined) return;
  const element = document.getElementById(focused) ?? root.querySelector<HTMLElement>("[tabindex]");
  element?.focus({ preventScroll: true });
  if (element instanceof HTMLInputElement) element.setSelectionRange(element.value.length, element.value.length);
}

/** Fetches one of Lowtide's own pages or data, and throws what to tell the person if that fails. */
export async function request(url: string, options?: RequestInit): Promise<Response> {
  const response = await fetch(url, options).catch((error: Error) => {
    throw error.name === "AbortError" ? error : new Error("Lowtide cannot be reached.");
  });
  if (response.redirected) throw new Error("You are signed out. Reload the page.");
  if (response.ok) return response;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  throw new Error(page.querySelector("main p")?.textContent ?? `Lowtide answered ${response.status}.`);
}
