// Publishers on the left, topics in the middle and subscribers on the right.

import { byId, reconcile, setAttributes, setNote, setText, svg } from "./dom.js";
import * as format from "./format.js";

const maxTopics = 100;
const maxEdges = 2000;
const minWidth = 440;
const margin = 16;
const pitch = 46;
const topicHeight = 28;
const peerHeight = 38;
const letterWidth = 7.2;

const mean = (numbers) => numbers.reduce((sum, n) => sum + n, 0) / numbers.length;

function topicNodes(state, view) {
  const known = new Map(state.topics.map((t) => [t.name, t]));
  const announced = state.participants.flatMap((p) => [...p.publishes, ...p.subscribes]);
  const heard = state.topics.filter((t) => t.samples > 0).map((t) => t.name);
  return [...new Set([...announced, ...heard])]
    .filter(view.fits)
    .sort()
    .map((name) => ({
      key: `topic ${name}`,
      topic: name,
      title: name,
      hint: known.has(name) ? name : `${name}: not among this monitor's topics`,
      height: topicHeight,
      health: format.health(known.get(name)),
      kind: known.has(name) ? "topic" : "topic unknown",
    }));
}

// Each participant stands level with its topics, so that few edges cross.
function peerNodes(participants, side, topics) {
  const nodes = participants.map((p) => {
    const linked = p[side].map((name) => topics.get(name)).filter(Boolean);
    const named = p.id && p.id !== "DEFAULT_PARTICIPANT";
    return {
      key: `${side} ${p.address} ${p.name}`,
      title: named ? p.id : p.name,
      detail: named ? p.name : p.language,
      hint: [p.id, p.name, p.language, p.address].join("\n"),
      height: peerHeight,
      kind: "peer",
      linked,
      level: mean(linked.map((t) => t.level)),
    };
  });
  return nodes.filter((n) => n.linked.length > 0).sort((a, b) => a.level - b.level);
}

// Moves each topic towards its participants, and then them towards their topics.
function untangle(participants, topics) {
  const byName = new Map(topics.map((t) => [t.topic, t]));
  const sides = () => ["publishes", "subscribes"].map((side) => peerNodes(participants, side, byName));
  for (let round = 0; round < 3; round++) {
    const pulls = new Map(topics.map((t) => [t, []]));
    for (const peers of sides()) {
      peers.forEach((peer, row) => {
        for (const t of peer.linked) pulls.get(t).push((row + 0.5) / peers.length);
      });
    }
    topics.sort((a, b) => (mean(pulls.get(a)) || 1) - (mean(pulls.get(b)) || 1));
    topics.forEach((t, row) => {
      t.level = row;
    });
  }
  return sides();
}

function place(columns, width) {
  const rows = Math.max(...columns.map((nodes) => nodes.length));
  const nodeWidth = Math.min(190, (width - 2 * margin) / 4);
  columns.forEach((nodes, column) => {
    nodes.forEach((node, row) => {
      node.width = nodeWidth;
      node.x = margin + (column * (width - 2 * margin - nodeWidth)) / 2;
      node.y = (pitch * rows * (row + 0.5)) / nodes.length;
    });
  });
  return rows ? pitch * rows + margin / 2 : 0;
}

function edge(from, to, topic) {
  const start = from.x + from.width;
  const middle = (start + to.x) / 2;
  return { key: `${from.key} ${to.key}`, topic, d: `M${start} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${to.x} ${to.y}` };
}

function nodeElement(node, view) {
  const parts = [svg("title", {}), svg("rect", {}), svg("text", {}), svg("text", { class: "detail", x: 12, y: 12 })];
  const element = svg("g", {}, ...parts);
  if (node.kind === "topic") element.addEventListener("click", () => view.choose(node.topic));
  return element;
}

function drawNode(element, node, view) {
  const [hint, box, title, detail] = element.children;
  const room = Math.floor((node.width - 16) / letterWidth);
  const cut = (text) => (text.length > room ? `${text.slice(0, room - 1)}…` : text);
  const chosen = node.topic !== undefined && node.topic === view.chosen ? "chosen" : "";
  setAttributes(element, { class: `${node.kind} ${node.health ?? ""} ${chosen}`, transform: `translate(${node.x} ${node.y})` });
  setAttributes(box, { y: -node.height / 2, width: node.width, height: node.height, rx: node.topic ? node.height / 2 : 8 });
  setAttributes(title, node.topic ? { x: node.width / 2, y: 4.5 } : { x: 12, y: -2 });
  setText(hint, node.hint);
  setText(title, cut(node.title));
  setText(detail, cut(node.detail ?? ""));
}

function note(state, topics, edges) {
  if (!state.metadata) return "This domain has metadata off, so its participants do not announce themselves.";
  if (topics > maxTopics || edges > maxEdges) return "There is more than can be drawn. Filter the topics to see the rest.";
  return topics === 0 ? "Nobody publishes or subscribes to these topics yet." : "";
}

export function drawGraph(state, view) {
  const all = topicNodes(state, view);
  const topics = all.slice(0, maxTopics).map((node, level) => ({ ...node, level }));
  const [left, right] = untangle(state.participants, topics);
  const width = Math.max(minWidth, byId("graph").parentElement.clientWidth);
  setAttributes(byId("graph"), { viewBox: `0 0 ${width} ${place([left, topics, right], width)}` });
  const edges = [
    ...left.flatMap((peer) => peer.linked.map((t) => edge(peer, t, t))),
    ...right.flatMap((peer) => peer.linked.map((t) => edge(t, peer, t))),
  ];
  setNote(byId("graph-note"), note(state, all.length, edges.length));
  reconcile(
    byId("edges"),
    edges.slice(0, maxEdges),
    (e) => e.key,
    () => svg("path", {}),
    (path, e) => setAttributes(path, { d: e.d, class: `${e.topic.health} ${e.topic.topic === view.chosen ? "chosen" : ""}` }),
  );
  reconcile(
    byId("nodes"),
    [...left, ...topics, ...right],
    (node) => node.key,
    (node) => nodeElement(node, view),
    (element, node) => drawNode(element, node, view),
  );
}
