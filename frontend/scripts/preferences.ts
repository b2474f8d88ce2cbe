/** The viewer's time zone and theme, kept in cookies so that the server renders with them. */

function remember(name: string, value: string): void {
  document.cookie = `${name}=${encodeURIComponent(value)}; path=/; max-age=31536000; samesite=lax`;
}

const hasZone = () => /(^|; )zone=/.test(document.cookie);

export function applyPreferences(): void {
  const local = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const shown = document.documentElement.dataset.zone;
  if (!hasZone()) {
    remember("zone", local);
    if (hasZone() && local !== shown) location.reload();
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
