/** Legend entries. Each key is painted as its chart paints it, patterns and dashes included. */

import { make } from "../dom";

export const [KEY_WIDTH, KEY_HEIGHT] = [20, 12];
const SCALE = 2;

export interface Look {
  fill?: string | CanvasPattern;
  borderColor?: string;
  borderWidth?: number;
  borderDash?: number[];
}

export function legendEntry(label: string, look: Look, value?: string): HTMLElement {
  const entry = make("li");
  entry.append(key(look), label);
  if (value) entry.append(" ", make("b", { textContent: value }));
  return entry;
}

function key({ fill, borderColor, borderWidth = 0, borderDash = [] }: Look): HTMLCanvasElement {
  const canvas = make("canvas", { width: KEY_WIDTH * SCALE, height: KEY_HEIGHT * SCALE, ariaHidden: "true" });
  const pen = canvas.getContext("2d");
  if (!pen) return canvas;
  pen.scale(SCALE, SCALE);
  if (fill) {
    pen.fillStyle = fill;
    pen.fillRect(0, 0, KEY_WIDTH, KEY_HEIGHT);
  } else {
    Object.assign(pen, { strokeStyle: borderColor, lineWidth: Math.max(borderWidth, 1.5) });
    pen.setLineDash(borderDash);
    pen.stroke(new Path2D(`M0 ${KEY_HEIGHT / 2}h${KEY_WIDTH}`));
  }
  return canvas;
}
