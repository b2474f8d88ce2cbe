/** Small behaviours that a template asks for with a data attribute. */

import { find, make, onClick, request } from "./dom";

export function enhanceForms(): void {
  document.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLSelectElement && target.closest("[data-submit-on-change]")) {
      target.form?.requestSubmit();
    }
  });
  document.addEventListener("submit", (event) => {
    const button = event.submitter;
    if (!(button instanceof HTMLButtonElement)) return;
    if (button.dataset.confirm && !confirm(button.dataset.confirm)) event.preventDefault();
    if (button.dataset.preview) {
      event.preventDefault();
      void preview(event.target as HTMLFormElement, button, find(document, button.dataset.preview));
    }
  });
  // A choice offered by a preview: fill in the field, and preview again.
  onClick(document, "[data-choose]", (button) => {
    const { form, value } = button as HTMLButtonElement;
    if (!form) return;
    (form.elements.namedItem(button.dataset.choose ?? "") as HTMLInputElement).value = value;
    form.requestSubmit(find<HTMLButtonElement>(form, "[data-preview]"));
  });
  onClick(document, "[data-copy]", (button) => {
    const text = find(document, button.dataset.copy ?? "").textContent;
    void navigator.clipboard.writeText(text).then(() => (button.textContent = "Copied"));
  });
  document.addEventListener("click", ({ target }) => closeMenus(target as Node));
  document.addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus(null));
}

/** Posts the form without leaving it, so that secrets and chosen files stay filled in. */
async function preview(form: HTMLFormElement, button: HTMLButtonElement, into: HTMLElement) {
  const body = new FormData(form, button);
  const label = button.textContent;
  button.disabled = true;
  button.textContent = button.dataset.busy ?? label;
  try {
    // Tells the server that each press is meant, and is no double click.
    const headers = { "X-Requested-With": "fetch" };
    into.innerHTML = await (await request(form.action, { method: "POST", body, headers })).text();
  } catch (error) {
    const textContent = (error as Error).message;
    into.replaceChildren(make("p", { className: "notice error", textContent }));
  }
  button.disabled = false;
  button.textContent = label;
  into.scrollIntoView({ block: "nearest" });
  form.addEventListener("input", () => into.replaceChildren(), { once: true });
}

function closeMenus(except: Node | null): void {
  for (const menu of document.querySelectorAll<HTMLDetailsElement>(".menu[open]")) {
    if (!menu.contains(except)) menu.open = false;
  }
}
