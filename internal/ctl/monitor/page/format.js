// Amounts, for people.

function scaled(n, smallDigits) {
  if (n < 999.5) return `${n.toFixed(smallDigits)} `;
  const power = Math.max(1, Math.floor(Math.log10(n / 0.9995) / 3));
  return `${(n / 1000 ** power).toPrecision(3)} ${" kMGTPE"[power]}`;
}

export const count = (n) => scaled(n, 0).trim();
export const amount = (n) => scaled(n, 1).trim();
export const rate = (n) => `${scaled(n, 1)}Hz`;
export const bandwidth = (n) => `${scaled(n, 0)}B/s`;

export function loss(share) {
  if (share === 0) return "0%";
  return share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

export function age(seconds) {
  if (seconds < 1) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

export function value(n, digits = 6) {
  if (Number.isSafeInteger(n)) return String(n);
  return String(Number(n.toPrecision(digits)));
}

// Names the drops that tell of a fault, and that loss does not explain.
export function drops(reasons = {}) {
  const parts = Object.entries(reasons)
    .filter(([reason, n]) => n > 0 && !["missing", "other_topic", "repeat"].includes(reason))
    .map(([reason, n]) => `${count(n)} ${reason.replaceAll("_", " ")}`);
  return parts.length ? `Dropped by this monitor: ${parts.join(", ")}` : "";
}

// The state of some traffic, as a class name.
export function health(traffic) {
  if (traffic?.loss > 0) return "lossy";
  return traffic?.rate > 0 ? "active" : "idle";
}
