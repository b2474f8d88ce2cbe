/** The advised limit, request and heap, as labelled lines across the calendar chart. */

import type { AnnotationOptions } from "chartjs-plugin-annotation";
import { colour, faded } from "./theme";

export function advisedLines(advised: [label: string, bytes: number][]): AnnotationOptions[] {
  return advised.map(([label, bytes], index) => ({
    type: "line",
    scaleID: "y",
    value: bytes,
    borderColor: colour("good"),
    borderWidth: 1.4,
    borderDash: index ? [2, 3] : [],
    label: {
      display: true,
      content: label,
      position: (["end", "start", "center"] as const)[index], // They can be a few pixels apart.
      yAdjust: index ? 10 : -10,
      padding: 2,
      color: colour("good"),
      backgroundColor: faded(colour("card"), 0.8),
    },
  }));
}
