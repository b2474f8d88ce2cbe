import { enhanceForms } from "./forms";
import { followAddress, markCurrentLinks } from "./navigation";
import { applyPreferences } from "./preferences";
import { keepFresh } from "./refresh";
import { offerSuggestions } from "./suggestions";

// An element with data-module="name" is handed to that module, which only then is loaded.
const MODULES: Record<string, () => Promise<{ start(element: HTMLElement): void }>> = {
  comparison: () => import("./comparison"),
  fleet: () => import("./fleet"),
  picker: () => import("./picker"),
  workload: () => import("./workload"),
};

applyPreferences();
markCurrentLinks();
followAddress();
enhanceForms();
keepFresh();
offerSuggestions();
for (const element of document.querySelectorAll<HTMLElement>("[data-module]")) {
  void MODULES[element.dataset.module ?? ""]?.().then((module) => module.start(element));
}
