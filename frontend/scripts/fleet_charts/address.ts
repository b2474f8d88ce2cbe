/** The charts' URL parameters. Scripts change them, so the server's links and forms may be stale. */

const KEPT = ["range", "start", "end", "from", "to", "colour", "requested"];
const VIEW = [...KEPT, "by"];

/** An empty value removes its parameter. */
export function viewWith(changes: Record<string, string>, address = location.href): URL {
  const url = new URL(address, location.href);
  for (const [name, value] of Object.entries(changes)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return url;
}

function current(names: string[]): Record<string, string> {
  const query = new URLSearchParams(location.search);
  return Object.fromEntries(names.map((name) => [name, query.get(name) ?? ""]));
}

/** A link into a group keeps the range and the colours, and is grouped afresh. */
export function linkTo(address: string): string {
  const isFleet = new URL(address, location.href).pathname === location.pathname;
  return isFleet ? viewWith(current(KEPT), address).href : address;
}

export function keepViewInLinks(root: HTMLElement): void {
  const keep = ({ target }: Event) => {
    const link = target instanceof Element ? target.closest("main a[href]") : null;
    if (!(link instanceof HTMLAnchorElement) || link.pathname !== location.pathname || link.getAttribute("href")?.startsWith("#")) return;
    link.href = root.contains(link) ? linkTo(link.href) : viewWith(current(VIEW), link.href).href;
  };
  document.addEventListener("pointerdown", keep); // Before a menu or a middle click reads the link.
  document.addEventListener("click", keep);
}
