// One topic up close: its settings, plots, fields and publishers.

import { byId, getJSON, html, poll, reconcile, setNote, setText } from "./dom.js";
import * as format from "./format.js";
import { Plot } from "./plot.js";
import { drawPublishers } from "./topics.js";

const maxPlots = 8;
const firstPlots = 2;

// What the user has chosen on each topic, kept while another is shown.
const views = new Map();
let view;
let paused = false;
// Counts changes to the request, so that the answer to an older one is ignored.
let changes = 0;

// Asks for the latest sample again, even if no newer one has come.
function refresh() {
  changes++;
  view.after = 0;
}

function setPaused(value) {
  paused = value;
  byId("pause").ariaPressed = String(paused);
  setText(byId("pause"), paused ? "Resume" : "Pause");
}

function clearPlots() {
  for (const plot of view.plots) plot.points = [];
}

function togglePlot(path) {
  const others = view.plots.filter((plot) => plot.path !== path);
  if (others.length === view.plots.length) {
    if (others.length === maxPlots) others.shift();
    let colour = 0;
    while (others.some((plot) => plot.colour === colour)) colour++;
    others.push(new Plot(path, colour, () => togglePlot(path)));
  }
  view.plots = others;
  refresh();
  drawSample();
}

function press(field) {
  if (field.kind === "number") return togglePlot(field.path);
  if (!view.toggled.delete(field.path)) view.toggled.add(field.path);
  refresh();
  setPaused(false); // only the server has what is in it
}

function fieldRow(field) {
  const pressable = field.kind === "number" || field.kind === "group";
  const row = html(pressable ? "button" : "div", "", html("span", "label", field.name), html("small", ""), html("span", "value"));
  row.style.setProperty("--depth", field.depth);
  if (field.kind === "number") row.title = "Plot this field";
  if (pressable) row.addEventListener("click", () => press(field));
  return row;
}

function drawField(row, field) {
  const plot = view.plots.find((p) => p.path === field.path);
  row.className = `field ${field.kind} ${plot ? `colour${plot.colour}` : ""}`;
  if (field.kind === "number") row.ariaPressed = String(Boolean(plot));
  if (field.kind === "group") row.ariaExpanded = String(field.open);
  [field.name, field.type, field.text].forEach((text, i) => {
    setText(row.children[i], text);
  });
}

function drawSample() {
  setNote(byId("sample-note"), view.skipped ? `Not watched: ${view.skipped}` : view.note);
  byId("browser").hidden = !view.fields?.length;
  setText(byId("sample-origin"), view.origin);
  reconcile(byId("fields"), view.fields ?? [], (f) => `${f.kind} ${f.path}`, fieldRow, drawField);
  reconcile(
    byId("plots"),
    view.plots,
    (plot) => `${view.name} ${plot.path}`,
    (plot) => plot.element,
    (_, plot) => plot.draw(view.now),
  );
  byId("key-choice").hidden = !view.keys.some(Boolean);
  byId("other-key").hidden = !view.moreKeys;
  reconcile(
    byId("key"),
    view.keys.includes(view.key) ? view.keys : [...view.keys, view.key],
    String,
    (key) => new Option(key || "(none)", key),
    () => {},
  );
  if (byId("key").value !== view.key) byId("key").value = view.key;
}

function absorb(news) {
  if (news.key !== view.key || news.now < view.now) clearPlots();
  Object.assign(view, { key: news.key, keys: news.keys ?? [], moreKeys: news.moreKeys, now: news.now });
  if (news.serial || !view.after) view.note = news.note ?? (news.serial ? "" : "No sample has arrived yet.");
  view.after = news.serial || view.after;
  if (!view.after && view.fields) view.fields = []; // they were another key's
  for (const [time, ...values] of news.points ?? []) {
    view.plots.forEach((plot, i) => {
      plot.add(time, values[i]);
    });
  }
  if (!news.fields) return;
  const first = !view.fields;
  view.fields = news.fields;
  view.origin = news.publisher ? `${news.class} from ${news.publisher}` : news.class;
  if (first) {
    const numbers = news.fields.filter((f) => f.kind === "number");
    const reals = numbers.filter((f) => f.type === "double" || f.type === "float");
    for (const field of (reals.length ? reals : numbers).slice(0, firstPlots)) togglePlot(field.path);
  }
}

export function inspect(topic) {
  byId("inspector").hidden = !topic;
  if (!topic) return;
  if (topic.name !== view?.name) {
    const fresh = { name: topic.name, key: "", keys: [], plots: [], toggled: new Set(), note: "", origin: "", now: 0 };
    view = views.get(topic.name) ?? fresh;
    views.set(topic.name, view);
    clearPlots();
    refresh();
    setPaused(false);
  }
  view.skipped = topic.skipped;
  setText(byId("topic-name"), topic.name);
  const chips = [topic.type, topic.route, topic.delivery, `${topic.encoding} encoding`, topic.encrypted && "encrypted"];
  reconcile(byId("chips"), chips.filter(Boolean), String, () => html("li", ""), setText);
  setNote(byId("topic-drops"), format.drops(topic.drops));
  drawPublishers(topic.publishers);
  drawSample();
}

byId("pause").addEventListener("click", () => setPaused(!paused));
for (const id of ["key", "other-key"]) {
  byId(id).addEventListener("change", (event) => {
    view.key = event.target.value;
    clearPlots();
    refresh();
    setPaused(false);
  });
}

poll(100, async () => {
  if (!view || view.skipped || paused) return;
  const asked = changes;
  const query = new URLSearchParams([
    ["topic", view.name],
    ["key", view.key],
    ["after", view.after],
    ...view.plots.map((plot) => ["plot", plot.path]),
    ...[...view.toggled].map((path) => ["toggle", path]),
  ]);
  const news = await getJSON(`api/samples?${query}`).catch(() => null); // the header tells of a lost connection
  if (!news || asked !== changes || paused) return;
  absorb(news);
  drawSample();
});
