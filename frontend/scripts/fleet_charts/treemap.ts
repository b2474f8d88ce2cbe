/** The treemap. Its tiles are links, so they work with a keyboard and a screen reader. */

import { hierarchy, treemap as layout, treemapSquarify, type HierarchyRectangularNode } from "d3-hierarchy";
import { formatBytes } from "../charts/format";
import { find, make } from "../dom";
import type { Named, Tile, Treemap } from "./data";

type Colouring = "waste" | "risk";
type Node = Partial<Named> & { tiles?: Node[]; size?: number };
type Box = HierarchyRectangularNode<Node>;

const [TITLE_PIXELS, LINE_PIXELS, LETTER_PIXELS] = [16, 13, 5.7];
const WASTE_SHARES = [0.05, 0.25, 0.5];
// Each class of tile, with its words in the legend.
const SHADES: Record<Colouring, Record<string, string>> = {
  waste: { "waste-0": "under 5% reclaimable", "waste-1": "5–25%", "waste-2": "25–50%", "waste-3": "over 50%", unknown: "unknown", flagged: "urgent" },
  risk: { "risk-urgent": "urgent", "risk-warning": "warning", "risk-none": "needs nothing", unknown: "too few samples" },
};
const ARROWS: Record<string, number> = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };

export function treemap(panel: HTMLElement) {
  const frame = find(panel, "[data-tiles]");
  let data: Treemap | undefined;
  let colouring: Colouring | undefined;

  function render(): void {
    if (!data || !colouring || !frame.clientWidth) return;
    const by = colouring;
    const root = hierarchy<Node>({ tiles: data.groups }, (node) => node.tiles).sum((node) => node.size ?? 0);
    const boxes = layout<Node>().tile(treemapSquarify.ratio(1.5)).size([frame.clientWidth, frame.clientHeight]).round(true)
      .paddingInner((box) => (box.depth ? 1 : 3))
      .paddingTop((box) => (hasTitle(box) ? TITLE_PIXELS : 0))(root);
    frame.replaceChildren(...(boxes.children ?? []).map((box) => group(box, by)));
    if (!data.groups.length) frame.append(make("p", { className: "muted", textContent: "Nothing is running." }));
    find(panel, "[data-shades]").replaceChildren(...Object.entries(SHADES[by]).map(([className, words]) => {
      const entry = make("li");
      entry.append(make("i", { className }), words);
      return entry;
    }));
  }

  new ResizeObserver(render).observe(frame);
  frame.addEventListener("keydown", (event) => {
    const links = [...((event.target as Element).parentElement?.querySelectorAll<HTMLElement>("a[href]") ?? [])];
    const move = ARROWS[event.key];
    if (!move) return;
    event.preventDefault();
    links[links.indexOf(event.target as HTMLElement) + move]?.focus();
  });

  return {
    draw(fresh: Treemap): void {
      data = fresh;
      render();
    },
    colourBy(chosen: Colouring): void {
      if (chosen === colouring) return;
      colouring = chosen;
      render();
    },
  };
}

function hasTitle({ depth, data, x0, x1, y0, y1 }: Box): boolean {
  return depth === 1 && Boolean(data.name) && x1 - x0 > 34 && y1 - y0 > 2 * TITLE_PIXELS;
}

/** Draws a group of tiles, which is a single Tab stop. */
function group(box: Box, by: Colouring): HTMLElement {
  const element = make("div");
  if (hasTitle(box)) {
    const title = element.appendChild(placed(box.data.url, { ...box, y1: box.y0 + TITLE_PIXELS }));
    Object.assign(title, { className: "title", textContent: box.data.name, title: `${box.data.name}: ${formatBytes(box.value ?? 0)}` });
  }
  element.append(...(box.children ?? []).map((leaf) => tile(leaf, by)));
  element.querySelectorAll<HTMLElement>("a").forEach((link, index) => (link.tabIndex = index ? -1 : 0));
  return element;
}

function tile(box: Box, by: Colouring): HTMLElement {
  const { name, place, url, size, is_reserved, reclaimable, risk, findings } = box.data as Tile;
  const [element, width, height] = [placed(url, box), box.x1 - box.x0, box.y1 - box.y0];
  const share = (reclaimable ?? 0) / size;
  const waste = reclaimable === null ? "unknown" : `waste-${WASTE_SHARES.filter((least) => share >= least).length}`;
  element.className = `tile ${by === "waste" ? waste : risk ? `risk-${risk}` : "unknown"}`;
  element.classList.toggle("flagged", by === "waste" && risk === "urgent");
  element.title = [
    [name, place].filter(Boolean).join(" in "),
    `${formatBytes(size)} ${is_reserved ? "reserved" : "used, with no request or limit"}`,
    reclaimable === null ? "No advice to count" : `${formatBytes(reclaimable)} reclaimable (${Math.round(100 * share)}%)`,
    findings.length && `${risk === "urgent" ? "Urgent" : "Warning"}: ${[...new Set(findings)].join(", ")}`,
  ].filter(Boolean).join("\n");
  const lines = fitted(name, width, height);
  const detail = by === "risk" && findings[0] ? findings[0] : formatBytes(size);
  if (lines.length && height >= (lines.length + 1) * LINE_PIXELS + 3 && fits(detail, width)) lines.push(detail);
  element.append(...lines.map((textContent) => make("span", { textContent })));
  return element;
}

function fits(text: string, width: number): boolean {
  return text.length * LETTER_PIXELS + 4 <= width;
}

/** A name's lines, broken at hyphens and slashes. None, if too little of it would show. */
function fitted(name: string, width: number, height: number): string[] {
  const lines: string[] = [];
  for (const word of name.split(/(?<=-)|(?=\/)/)) {
    const longer = (lines.at(-1) ?? "") + word;
    if (lines.length && fits(longer, width)) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  const shown = lines.slice(0, Math.floor((height - 2) / LINE_PIXELS));
  const isWhole = lines.slice(shown.length).every((line) => line.startsWith("/")) && shown.every((line) => fits(line, width));
  if (isWhole) return shown;
  return width >= 60 && shown.length ? [name] : [];
}

function placed(url: string | null | undefined, { x0, y0, x1, y1 }: Record<"x0" | "y0" | "x1" | "y1", number>): HTMLElement {
  const element = url ? make("a", { href: url }) : make("span");
  Object.assign(element.style, { left: `${x0}px`, top: `${y0}px`, width: `${Math.max(x1 - x0, 1)}px`, height: `${Math.max(y1 - y0, 1)}px` });
  return element;
}
