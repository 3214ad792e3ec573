// Charts of a swarm's size.
import { count, el, number, svg } from "./dom.js";

const line = (points) => `M${points.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join("L")}`;

function area(points, floor) {
  const outline = line(points);
  const [x, y] = points.at(-1);
  return [
    svg("path", { class: "area", d: `${outline}V${floor}H${points[0][0]}Z` }),
    svg("path", { class: "line", d: outline }),
    svg("circle", { class: "dot", cx: x, cy: y, r: 2.5 }),
  ];
}

export function sparkline(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const y = (value) => (high === low ? 16 : 26 - (22 * (value - low)) / (high - low));
  const points = values.map((value, i) => [4 + (112 * i) / (values.length - 1), y(value)]);
  return svg("svg", { class: "spark", viewBox: "0 0 120 32", "aria-hidden": true }, values.length > 1 && area(points, 32));
}

// step returns a round number, of which four reach high.
function step(high) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(high / 4, 1)));
  return [1, 2, 3, 5, 10].map((n) => n * unit).find((size) => 4 * size >= high);
}

function timeFormat(span) {
  const [date, clock] = [
    { month: "short", day: "numeric" },
    { hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  ];
  if (span > 5 * 86400) return date;
  return span > 86400 ? { weekday: "short", ...clock } : { ...clock, ...(span < 600 && { second: "2-digit" }) };
}

// reading is the strip of the chart that shows one crawl when it is pointed at.
function reading(point, [x, y], [left, right], width, floor) {
  const when = new Date(point.time * 1000).toLocaleString("en", { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
  return svg(
    "g",
    { class: "reading" },
    svg("rect", { x: left, width: right - left, y: 0, height: floor }),
    svg("line", { x1: x, x2: x, y1: 24, y2: floor }),
    svg("circle", { class: "dot", cx: x, cy: y, r: 4 }),
    svg("text", { x: width - 8, y: 12, "text-anchor": "end" }, `${count(point.peers, "peer")} · ${when}`),
  );
}

export function historyChart(history, width) {
  if (history.length === 0) return el("p.quiet", "No crawl in this time.");
  const [left, right, top, floor] = [44, width - 8, 24, width < 500 ? 190 : 260];
  const [start, end] = [history[0].time, history.at(-1).time];
  const size = step(Math.max(...history.map((point) => point.peers)));
  const x = (time) => (start === end ? (left + right) / 2 : left + ((right - left) * (time - start)) / (end - start));
  const y = (peers) => floor - ((floor - top) * peers) / (4 * size);
  const points = history.map((point) => [x(point.time), y(point.peers)]);
  const levels = [0, 1, 2, 3, 4].flatMap((i) => [
    svg("line", { class: "grid", x1: left, x2: right, y1: y(i * size), y2: y(i * size) }),
    svg("text", { x: left - 8, y: y(i * size) + 4, "text-anchor": "end" }, number(i * size)),
  ]);
  const gaps = Math.min(width < 500 ? 2 : 5, end - start);
  const times = Array.from({ length: gaps + 1 }, (_, i) => {
    const time = start + ((end - start) * i) / (gaps || 1);
    const anchor = (gaps && { 0: "start", [gaps]: "end" }[i]) || "middle";
    const label = new Date(time * 1000).toLocaleString("en", timeFormat(end - start));
    return svg("text", { x: x(time), y: floor + 22, "text-anchor": anchor }, label);
  });
  const edge = (i) => (points[i - 1] && points[i] ? (points[i - 1][0] + points[i][0]) / 2 : i ? right : left);
  const readings = history.map((point, i) => reading(point, points[i], [edge(i), edge(i + 1)], width, floor));
  const frame = { class: "chart", viewBox: `0 0 ${width} ${floor + 28}`, role: "img", "aria-label": "Peers over time" };
  return svg("svg", frame, levels, times, area(points, floor), readings);
}
