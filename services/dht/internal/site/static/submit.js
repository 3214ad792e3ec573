// The page that takes a magnet link.
import { api, el, sentence } from "./dom.js";
import { heading } from "./parts.js";

export function submitPage(go) {
  const input = el("input", { id: "link", required: "", autocomplete: "off", placeholder: "magnet:?xt=urn:btih:…" });
  const answer = el("p.answer", { role: "alert" });
  const button = el("button.button", "Track it");
  const form = el("form.card.submit", el("label", { for: "link" }, "Magnet link or info hash"), el("div", input, button), answer);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    button.disabled = true;
    try {
      const magnet = await api("magnets", { method: "POST", body: JSON.stringify({ magnet: input.value }) });
      go(`/magnet/${magnet.hash}`);
    } catch (error) {
      answer.replaceChildren(error.status ? sentence(error.message) : "The server did not answer");
      if (error.hash) answer.append(": ", el("a", { href: `/magnet/${error.hash}` }, "see its page"));
    }
    button.disabled = false;
  });
  return [
    heading("Track a torrent", "Crawlers will ask the DHT who has it, again and again. Nothing is downloaded."),
    form,
    el("p.quiet", "Its hash and name become public here. Its trackers and your address are not kept."),
  ];
}
