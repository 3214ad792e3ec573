import { byId, getJSON, poll, setNote, setText } from "./dom.js";
import * as format from "./format.js";
import { drawGraph } from "./graph.js";
import { inspect } from "./inspector.js";
import { drawTopics, rememberRates } from "./topics.js";

let state;
let firstChoice;

// The address holds the chosen topic, so that a view can be bookmarked.
function chosenTopic() {
  const named = (name) => state.topics.find((t) => t.name === name);
  firstChoice ??= state.topics.find((t) => t.samples > 0)?.name;
  return named(new URLSearchParams(location.hash.slice(1)).get("topic")) ?? named(firstChoice) ?? state.topics[0];
}

function choose(topic) {
  location.hash = new URLSearchParams({ topic }).toString();
  byId("inspector").scrollIntoView({ block: "nearest" });
}

function drawTotals() {
  const total = (member) => state.topics.reduce((sum, t) => sum + t[member], 0);
  document.title = `${state.domain} · Opscast monitor`;
  setText(byId("domain"), state.domain);
  setText(byId("total-rate"), format.amount(total("rate")));
  setText(byId("total-bandwidth"), format.bandwidth(total("bandwidth")));
  setText(byId("total-lost"), format.count(total("lost")));
  byId("total-lost").className = total("loss") > 0 ? "lossy" : "";
  setText(byId("total-participants"), state.metadata ? String(state.participants.length) : "–");
  setNote(byId("drops"), format.drops(state.drops));
}

function draw() {
  if (!state) return;
  const filter = byId("filter").value.trim().toLowerCase();
  const fits = (name) => name.toLowerCase().includes(filter);
  const chosen = chosenTopic();
  const view = { fits, choose, chosen: chosen?.name };
  drawTotals();
  drawGraph(state, view);
  drawTopics(state.topics, view);
  inspect(chosen);
}

byId("filter").addEventListener("input", draw);
addEventListener("hashchange", draw);
addEventListener("resize", draw);

poll(500, async () => {
  const fresh = await getJSON("api/state").catch(() => null);
  document.body.className = fresh ? "live" : "offline";
  setText(byId("status"), fresh ? "Live" : "Not connected");
  if (!fresh) return;
  state = fresh;
  rememberRates(state.topics);
  draw();
});
