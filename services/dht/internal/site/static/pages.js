// The pages of one magnet, of the world and of the pipeline.
import { historyChart } from "./chart.js";
import { ago, api, el, number } from "./dom.js";
import { card, empty, figures, heading, nameOf, noCrawler, noPlaces, ranking } from "./parts.js";

const spans = { Hour: 3600, Day: 86400, Week: 7 * 86400, All: Infinity };

function historyCard(url, history) {
  const chosen = Object.keys(spans).find((name) => name === url.searchParams.get("span")) ?? "All";
  const links = Object.keys(spans).map((name) => el("a.tab", { href: `?span=${name}`, "aria-current": name === chosen }, name));
  const recent = history.filter((point) => point.time >= Date.now() / 1000 - spans[chosen]);
  const width = Math.max(document.querySelector("main").clientWidth - 70, 280);
  return card("History", el("nav.spans", { "aria-label": "Time span" }, links), historyChart(recent, width));
}

export async function detail(url, status) {
  const magnet = await api(`magnets/${url.pathname.split("/")[2]}`);
  const map = magnet.countries.length > 0 && (await import("./map.js")).worldMap(magnet.countries);
  return [
    heading(
      nameOf(magnet),
      [el("code", magnet.hash), el("a", { href: magnet.link }, "Magnet link"), `Added ${ago(magnet.added)}`].map((part) =>
        el("span", part),
      ),
    ),
    figures({
      "Peers now": magnet.crawled ? number(magnet.peers) : "–",
      Peak: number(Math.max(0, ...magnet.history.map((point) => point.peers))),
      "Distinct peers": number(magnet.total),
      "Last crawl": magnet.crawled ? ago(magnet.crawled) : "–",
    }),
    noCrawler(status),
    magnet.crawled ? historyCard(url, magnet.history) : empty("Waiting for its first crawl", "This page updates by itself."),
    map && el("div.split", card("Where they are now", map), card("Countries", ranking(magnet.countries))),
    !status.places && noPlaces(),
  ];
}

export async function world(_, status) {
  const [{ worldMap }, countries, regions, cities] = await Promise.all([
    import("./map.js"),
    api("places/country?limit=300"),
    api("places/region?limit=10"),
    api("places/city?limit=100"),
  ]);
  const legend = el("p.legend", "Fewer", el("i.ramp"), "More peers", el("i.city"), "Top cities");
  return [
    heading("Around the world", "Distinct peers by place, over all magnets and all time."),
    !status.places && noPlaces(),
    el("section.card", worldMap(countries, cities), legend),
    el("div.thirds", card("Countries", ranking(countries)), card("Regions", ranking(regions)), card("Cities", ranking(cities))),
  ];
}

const columns = {
  queriesPerSecond: "Queries a second",
  orders: "Open orders",
  queries: "Queries",
  replies: "Replies",
  timeouts: "Timeouts",
  junk: "Junk dropped",
  unsolicited: "Unsolicited dropped",
  barred: "Addresses barred",
};

export function pipeline(_, status) {
  const counts = (crawler) => Object.fromEntries(Object.entries(columns).map(([key, label]) => [label, number(crawler[key])]));
  return [
    heading("Pipeline", "Orders go out to the crawlers, and sightings come back, on reliable Opscast topics."),
    figures({
      Crawlers: number(status.crawlers.length),
      "Crawls since start": number(status.crawls),
      "Failed crawls": number(status.failedCrawls),
      Sightings: number(status.sightings),
    }),
    noCrawler(status),
    ...status.crawlers.map((crawler) => card(["Crawler ", el("code", crawler.id)], figures(counts(crawler), "dl.figures"))),
  ];
}
