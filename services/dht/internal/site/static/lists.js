// The pages that list magnets: top, latest and search.
import { sparkline } from "./chart.js";
import { ago, api, count, el, number } from "./dom.js";
import { empty, figures, heading, nameOf, noCrawler } from "./parts.js";

function row(magnet, rank) {
  const seen = magnet.crawled ? `${number(magnet.total)} seen` : "not yet crawled";
  return el(
    "li",
    el(
      "a.entry",
      { href: `/magnet/${magnet.hash}` },
      el("span.rank", number(rank)),
      el("span.title", el("bdi", nameOf(magnet)), el("small", `Added ${ago(magnet.added)} · ${seen}`)),
      sparkline(magnet.trend),
      el("span.peers", el("b", magnet.crawled ? number(magnet.peers) : "–"), el("small", magnet.peers === 1 ? "peer" : "peers")),
    ),
  );
}

function pager(url, page, pages) {
  const link = (to, rel, text) => {
    const query = new URLSearchParams(url.search);
    query.set("page", to);
    return to >= 1 && to <= pages ? el("a.turn", { href: `?${query}`, rel }, text) : el("span");
  };
  return el(
    "nav.pager",
    { "aria-label": "More results" },
    link(Math.min(page - 1, pages), "prev", "← Previous"),
    el("span", `Page ${number(page)} of ${number(pages)}`),
    link(page + 1, "next", "Next →"),
  );
}

async function listing(url, query, nothing) {
  const { total, page, limit, magnets } = await api(
    `magnets?${new URLSearchParams({ ...query, page: url.searchParams.get("page") ?? 1 })}`,
  );
  if (total === 0) return { total, content: [nothing] };
  const rows = magnets.map((magnet, i) => row(magnet, (page - 1) * limit + i + 1));
  return { total, content: [el("ol.magnets", rows), (total > limit || page > 1) && pager(url, page, Math.ceil(total / limit))] };
}

const noMagnets = () => empty("Nothing is tracked yet", el("a", { href: "/submit" }, "Submit a magnet link"), " to begin.");

export async function top(url, status) {
  const { content } = await listing(url, { order: "top" }, noMagnets());
  return [
    heading("What the swarm is sharing", "Torrents ranked by their peers in the BitTorrent DHT, as last crawled."),
    figures({
      Magnets: number(status.magnets),
      "Distinct peers": number(status.peers),
      Crawlers: number(status.crawlers.length),
      "Queries a second": number(status.crawlers.reduce((sum, crawler) => sum + crawler.queriesPerSecond, 0)),
    }),
    noCrawler(status),
    ...content,
  ];
}

export async function latest(url, status) {
  const { content } = await listing(url, { order: "latest" }, noMagnets());
  return [heading("Latest", "The magnets that were submitted last."), noCrawler(status), ...content];
}

export async function search(url) {
  const q = url.searchParams.get("q") ?? "";
  const { total, content } = await listing(url, { q }, empty("Nothing found", "Try fewer words, or only their beginnings."));
  return [heading(q.trim() ? `“${q.trim()}”` : "Search", `${count(total, "magnet")}, ranked by peers.`), ...content];
}
