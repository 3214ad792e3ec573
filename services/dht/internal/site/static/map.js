// The world map. It is loaded only by the pages that show one.
import "./vendor/d3-array.min.js";
import "./vendor/d3-geo.min.js";
import "./vendor/topojson-client.min.js";
import { count, countryName, svg } from "./dom.js";
import atlas from "./vendor/countries-110m.json" with { type: "json" };

const { d3, topojson } = globalThis;
const [width, height, shades, antarctica] = [960, 430, 5, "010"];

const land = topojson.feature(atlas, atlas.objects.countries);
land.features = land.features.filter((country) => country.id !== antarctica);
const projection = d3.geoEqualEarth().rotate([-11, 0]).fitSize([width, height], land);
const outlines = land.features.map(d3.geoPath(projection).digits(1));

export function worldMap(countries, cities = []) {
  const byNumber = new Map(countries.map((country) => [country.numeric, country]));
  const shapes = land.features.map((feature, i) => {
    const found = byNumber.get(Number(feature.id));
    const shade = found ? Math.ceil(shades * Math.sqrt(found.peers / countries[0].peers)) : 0;
    const label = found ? `${countryName(found.country)}: ${count(found.peers, "peer")}` : feature.properties.name;
    return svg("path", { class: `shade${shade}`, d: outlines[i] }, svg("title", {}, label));
  });
  const dots = cities
    .filter((city) => city.latitude || city.longitude)
    .map((city) => {
      const [cx, cy] = projection([city.longitude ?? 0, city.latitude ?? 0]);
      const r = (2 + 9 * Math.sqrt(city.peers / cities[0].peers)).toFixed(1);
      return svg("circle", { cx, cy, r }, svg("title", {}, `${city.city}: ${count(city.peers, "peer")}`));
    });
  const frame = { class: "map", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Peers by country" };
  return svg("svg", frame, shapes, dots);
}
