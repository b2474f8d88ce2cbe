/** The viewer's time zone and theme, kept in cookies so that the server renders with them. */

function remember(name: string, value: string): void {
  document.cookie = `${name}=${encodeURIComponent(value)}; path=/; max-age=31536000; samesite=lax`;
}

function recall(name: string): string | undefined {
  const value = new RegExp(`(?:^|; )${name}=([^;]*)`).exec(document.cookie)?.[1];
  return value && decodeURIComponent(value);
}

export function applyPreferences(): void {
  const local = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const shown = document.documentElement.dataset.zone;
  // Until another is chosen, the zone follows the browser's, which changes with travel.
  const isFollowing = !recall("zone") || recall("zone") === recall("browser_zone");
  const hasMoved = isFollowing && recall("zone") !== local;
  remember("browser_zone", local);
  if (hasMoved) {
    remember("zone", local);
    if (recall("zone") === local && local !== shown) location.reload();
  }
  for (const select of document.querySelectorAll<HTMLSelectElement>("[data-preference]")) {
    const name = select.dataset.preference ?? "";
    if (name === "zone") {
      for (const zone of new Set([local, "UTC"])) if (zone !== shown) select.add(new Option(zone), select.querySelector("optgroup"));
    }
    select.addEventListener("change", () => {
      remember(name, select.value);
      location.reload();
    });
  }
}
