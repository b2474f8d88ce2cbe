import { DateTime, Info } from "luxon";

const { zone: named = "UTC", offset = "" } = document.documentElement.dataset;
// A browser may not know a zone that is newer than itself.
export const zone = Info.isValidIANAZone(named) ? named : `UTC${offset.slice(0, 3)}:${offset.slice(3)}`;

export function formatBytes(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(4, Math.max(0, Math.floor(Math.log2(Math.abs(bytes) || 1) / 10)));
  const value = bytes / 1024 ** power;
  const size = value.toLocaleString("en", {
    maximumSignificantDigits: value < 1000 ? 3 : 4,
    roundingMode: "halfEven", // As the server does.
    useGrouping: false,
  });
  return `${size} ${units[power]}`;
}

export function formatDuration(seconds: number): string {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]] as const;
  const [length, unit] = units.find(([length]) => seconds >= length) ?? [1, "s"];
  return `${Number((seconds / length).toFixed(1))} ${unit}`;
}

export function localTime(seconds: number): DateTime {
  return DateTime.fromSeconds(Math.round(seconds), { zone, locale: "en" });
}

export function formatTime(seconds: number, format = "ccc d LLL yyyy, HH:mm:ss"): string {
  return localTime(seconds).toFormat(format);
}

export function iso(seconds: number): string {
  return new Date(Math.round(seconds) * 1000).toISOString().replace(".000", "");
}
