// The table of topics, and that of one topic's publishers.

import { byId, html, reconcile, setNote, setText, svg } from "./dom.js";
import * as format from "./format.js";

const maxRows = 200;
const historyMillis = 30_000;
const spark = { width: 120, height: 26 };
const history = new Map();

export function rememberRates(topics) {
  const now = performance.now();
  for (const t of topics) {
    if (!history.has(t.name)) history.set(t.name, []);
    const recent = history.get(t.name);
    recent.push([now, t.rate]);
    while (now - recent[0][0] >= historyMillis) recent.shift();
  }
}

function drawSpark(element, points) {
  const end = points.at(-1)[0];
  const top = 1.3 * Math.max(1e-9, ...points.map(([, rate]) => rate));
  const x = (at) => (spark.width * (1 - (end - at) / historyMillis)).toFixed(1);
  const line = points.map(([at, rate]) => `${x(at)},${((spark.height - 1) * (1 - rate / top)).toFixed(1)}`).join(" ");
  element.firstChild.setAttribute("points", `${x(points[0][0])},${spark.height} ${line} ${spark.width},${spark.height}`);
  element.lastChild.setAttribute("points", line);
}

const figureCells = () => ["figure", "figure", "figure loss", "figure wide"].map((name) => html("td", name));

function drawFigures(row, t) {
  const figures = [format.rate(t.rate), format.bandwidth(t.bandwidth), format.loss(t.loss), format.age(t.age)];
  row.querySelectorAll(".figure").forEach((cell, i) => {
    setText(cell, t.age === null ? "–" : figures[i]);
  });
  row.querySelector(".loss").title = `${t.lost} lost and ${t.samples} received in all`;
  row.className = format.health(t);
}

function topicRow(topic, view) {
  const chart = svg("svg", { class: "spark", ...spark }, svg("polygon", {}), svg("polyline", {}));
  const name = html("td", "name", html("button", "", topic.name), html("small", ""));
  const row = html("tr", "", name, html("td", "wide", chart), ...figureCells());
  row.addEventListener("click", () => view.choose(topic.name));
  return row;
}

export function drawTopics(topics, view) {
  const fitting = topics.filter((t) => view.fits(t.name));
  const shown = fitting.slice(0, maxRows);
  const more = fitting.length > maxRows ? `And ${fitting.length - maxRows} more, which the filter finds.` : "";
  setNote(byId("topics-note"), shown.length > 0 ? more : "No topic fits the filter.");
  reconcile(
    byId("topics").tBodies[0],
    shown,
    (t) => t.name,
    (t) => topicRow(t, view),
    (row, t) => {
      drawFigures(row, t);
      row.classList.toggle("chosen", t.name === view.chosen);
      setText(row.querySelector("small"), t.skipped ? "not watched" : t.type);
      drawSpark(row.querySelector(".spark"), history.get(t.name));
    },
  );
}

export function drawPublishers(publishers) {
  byId("senders").hidden = publishers.length === 0;
  reconcile(
    byId("publishers").tBodies[0],
    publishers,
    (p) => `${p.source} ${p.name}`,
    (p) =>
      html("tr", "", html("td", "name", html("span", "", p.name || "No name"), html("small", "", p.source)), ...figureCells()),
    drawFigures,
  );
}
