// Pieces that several pages use.
import { countryName, el, number, svg } from "./dom.js";

export const heading = (title, lead) => el("div.heading", el("h1", title), el("p", lead));
export const card = (title, ...content) => el("section.card", el("h2", title), ...content);
export const empty = (title, ...text) => el("div.empty", el("strong", title), el("p", ...text));
export const nameOf = (magnet) => magnet.name || magnet.hash;

export const figures = (values, list = "dl.figures.headline") =>
  el(
    list,
    Object.entries(values).map(([label, value]) => el("div", el("dt", label), el("dd", value))),
  );

export const noCrawler = (status) =>
  status.crawlers.length === 0 &&
  el("p.notice", "No crawler is running, so nothing is being counted. Start one with ", el("code", "opsdht crawl"), ".");

export const noPlaces = () =>
  el(
    "p.notice",
    "Peers are not being located. To count them by place, get a city database such as GeoLite2 City or DB-IP City Lite, and run ",
    el("code", "opsdht serve --places FILE.mmdb"),
    ".",
  );

// ranking lists the first ten places, with bars.
export function ranking(places) {
  if (places.length === 0) return el("p.quiet", "None yet.");
  const row = (place) => {
    const local = place.city || place.region;
    const width = `${(100 * place.peers) / places[0].peers}%`;
    return el(
      "li",
      el("span", local || countryName(place.country), local && el("small", countryName(place.country))),
      el("b", number(place.peers)),
      svg("svg", { class: "bar", "aria-hidden": true }, svg("rect", { width, height: "100%", rx: 2 })),
    );
  };
  return el("ol.ranking", places.slice(0, 10).map(row));
}
