/** In each navigation bar, marks the link whose section holds this page most closely. */
export function markCurrentLinks(): void {
  const section = (link: HTMLAnchorElement) => link.dataset.section ?? link.pathname;
  for (const bar of document.querySelectorAll(".top nav, .tabs")) {
    const holding = [...bar.querySelectorAll("a")].filter((link) =>
      location.pathname.startsWith(section(link)),
    );
    holding.sort((a, b) => section(b).length - section(a).length);
    holding[0]?.setAttribute("aria-current", "page");
  }
}

/** Scripts change the address after a page is rendered, so links back here are updated when used. */
export function followAddress(): void {
  const here = () => location.pathname + location.search;
  const leadsHere = (next: string | null) => next?.split(/[?#]/)[0] === location.pathname;
  document.addEventListener("formdata", ({ target, formData }: Event & { formData?: FormData }) => {
    const next = formData?.get("next");
    if (typeof next === "string" && leadsHere(next)) formData?.set("next", here() + (/#.*/.exec(next)?.[0] ?? ""));
    if (!(target as Element).matches("[data-keeps-address]")) return;
    for (const [name, value] of new URLSearchParams(location.search)) {
      if (name !== "page" && !(target as HTMLFormElement).elements.namedItem(name)) formData?.append(name, value);
    }
  });
  for (const type of ["pointerdown", "click"]) {
    document.addEventListener(type, ({ target }) => {
      const link = (target as Element).closest("a[href]");
      if (!(link instanceof HTMLAnchorElement)) return;
      const query = new URLSearchParams(link.search);
      if (!leadsHere(query.get("next"))) return;
      query.set("next", here());
      link.search = query.toString();
    });
  }
}
