// Chooses the page, and keeps it up to date.
import { api, count, el, patch, sentence } from "./dom.js";
import { latest, search, top } from "./lists.js";
import { detail, pipeline, world } from "./pages.js";
import { empty } from "./parts.js";
import { submitPage } from "./submit.js";

const pages = { "": top, latest, search, world, pipeline, magnet: detail };
const [main, live, demo, searchForm] = ["main", "#live", "#demo", "#search"].map((selector) => document.querySelector(selector));
const refreshTime = 2000;

let turn = 0; // an answer to an earlier turn is stale
let timer;

function show(content) {
  patch(main, content.filter(Boolean));
  document.title = `${main.querySelector("h1")?.textContent ?? "Error"} · opsdht`;
}

// refresh redraws the page. If the server is away, one that is already drawn stays.
async function refresh(arriving) {
  const mine = ++turn;
  const url = new URL(location);
  clearTimeout(timer);
  try {
    const status = await api("status");
    const content = await pages[url.pathname.split("/")[1]]?.(url, status);
    if (mine !== turn) return;
    if (content) show(content);
    demo.hidden = !status.demo;
    live.className = status.crawlers.length ? "on" : "";
    live.textContent = `Live · ${count(status.crawlers.length, "crawler")}`;
  } catch (error) {
    if (mine !== turn) return;
    const refused = error.status < 500;
    if (arriving && url.pathname !== "/submit") {
      show([empty(refused ? sentence(error.message) : "The server did not answer", el("a", { href: "/" }, "Back to the top"))]);
    }
    if (refused) return;
    live.className = "off";
    live.textContent = "Reconnecting…";
  }
  if (!document.hidden) timer = setTimeout(refresh, refreshTime);
}

function arrive() {
  for (const link of document.querySelectorAll("header nav a")) link.ariaCurrent = link.pathname === location.pathname;
  if (document.activeElement !== searchForm.q) searchForm.q.value = new URLSearchParams(location.search).get("q") ?? "";
  if (location.pathname === "/submit") {
    main.replaceChildren();
    show(submitPage(go));
    main.querySelector("input").focus();
  }
  refresh(true);
}

function go(href, replace) {
  history[replace ? "replaceState" : "pushState"](null, "", href);
  arrive();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link?.origin !== location.origin || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (!link.closest(".spans")) scrollTo(0, 0);
  go(link.href);
});

for (const type of ["input", "submit"]) {
  searchForm.addEventListener(type, (event) => {
    event.preventDefault();
    go(`/search?${new URLSearchParams({ q: searchForm.q.value })}`, location.pathname === "/search");
  });
}

addEventListener("popstate", arrive);
addEventListener("resize", () => {
  clearTimeout(timer);
  timer = setTimeout(refresh, 100); // the chart is drawn for one width
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
arrive();
