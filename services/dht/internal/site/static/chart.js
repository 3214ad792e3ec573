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

// timeMarks returns round times of the reader's zone, with labels.
function timeMarks(start, end, most) {
  const [minute, hour, day] = [60, 3600, 86400];
  const sizes = [1, 5, 15, minute, 5 * minute, 15 * minute, hour, 3 * hour, 6 * hour, 12 * hour, day, 2 * day, 7 * day, 30 * day];
  const size = sizes.find((size) => (end - start) / size <= most) ?? 120 * day;
  const zone = new Date(end * 1000).getTimezoneOffset() * minute;
  const clock = { timeStyle: size < minute ? "medium" : "short", hourCycle: "h23" };
  const marks = [];
  for (let time = Math.ceil((start - zone) / size) * size + zone; time <= end; time += size) {
    const format = (time - zone) % day === 0 ? { month: "short", day: "numeric" } : clock;
    marks.push({ time, label: new Date(time * 1000).toLocaleString("en", format) });
  }
  return marks;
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
  const times = timeMarks(start, end, width / 80).map(({ time, label }) =>
    svg("text", { x: Math.min(x(time), width - 28), y: floor + 22, "text-anchor": "middle" }, label),
  );
  const edge = (i) => (points[i - 1] && points[i] ? (points[i - 1][0] + points[i][0]) / 2 : i ? right : left);
  const readings = history.map((point, i) => reading(point, points[i], [edge(i), edge(i + 1)], width, floor));
  const frame = { class: "chart", viewBox: `0 0 ${width} ${floor + 28}`, role: "img", "aria-label": "Peers over time" };
  return svg("svg", frame, levels, times, area(points, floor), readings);
}
