/** What the server sends for the fleet's charts. Times are epoch seconds, and null is no samples. */

export type Sizes = (number | null)[];

export type Latest = Record<"used" | "requested" | "unrequested" | "unseen" | "replicas", number>;

export interface Named {
  name: string;
  place?: string;
  url: string | null;
}

export interface Item {
  start: number;
  title: string;
  url: string | null;
}

/** Changes or incidents that are close in time. The newest come first, and some may be left off. */
export interface Slot {
  count: number;
  items: Item[];
}

export interface Series {
  by: string;
  start: number;
  end: number;
  step: number;
  length: string;
  times: number[];
  groups: (Named & { used: Sizes; now: Latest })[];
  requested: Sizes;
  unrequested: Sizes;
  unseen: Sizes;
  now: Latest & { at: number; left_out: number };
  changes: Slot[];
  incidents: Slot[];
  incident_workloads: number;
}

export interface Tile extends Named {
  size: number;
  is_reserved: boolean;
  reclaimable: number | null;
  risk: "urgent" | "warning" | "none" | null;
  findings: string[];
}

export interface Treemap {
  groups: (Named & { tiles: Tile[] })[];
  reclaimable: string | null;
  worth: string[];
}
