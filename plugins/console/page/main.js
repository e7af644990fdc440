
const PAGES = { chains: chainsPage, requests: requestsPage, usage: usagePage, keys: keysPage, jobs: jobsPage, plugins: toolsPage, playground: playgroundPage };
const REFRESH_MS = 2000;
const [main, problem, leave] = ["main", "#problem", "#leave"].map((selector) => document.querySelector(selector));
const currentName = () => (Object.hasOwn(PAGES, location.hash.slice(1)) ? location.hash.slice(1) : "chains");
let [drawn, latest, isLocked] = ["", 0, false];

function report(error) {
  problem.hidden = !error;
  problem.textContent = error instanceof TypeError ? `Waypost cannot be reached: ${error.message}` : (error?.message ?? "");
}

async function show() {
  const [name, generation] = [currentName(), ++latest];
  const page = PAGES[name];
  document.title = `${page.title} · Waypost`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  leave.hidden = !sessionStorage.getItem("key");
  try {
    const data = await page.load();
    const state = JSON.stringify([name, chosen, newKey, data]);
    if (generation !== latest) return;
    isLocked = false;
    report(null);
    if (state === drawn) return;
    const focused = document.activeElement.id;
    main.replaceChildren(h("", page.draw(data)));
    document.getElementById(focused)?.focus();
    drawn = state;
  } catch (error) {
    if (generation === latest) (error instanceof Locked ? askForKey : report)(error);
  }
}

async function act(action) {
  try {
    await action();
    await show();
  } catch (error) {
    (error instanceof Locked ? askForKey : report)(error);
  }
}

function askForKey() {
  const wasWrong = sessionStorage.getItem("key");
  sessionStorage.removeItem("key");
  [drawn, isLocked, leave.hidden] = ["", true, true];
  const key = h("input", { name: "key", type: "password", required: true, pattern: "[ -~]+", autocomplete: "current-password" });
  const enter = (fields) => act(() => sessionStorage.setItem("key", fields.key.trim()));
  const about = h("p.faint", "This console needs server.admin_key. It is kept in this tab only.");
  const complaint = wasWrong && h("p.bad", { role: "alert" }, "That is not the admin key.");
  main.replaceChildren(form("card.narrow.stack", enter, h("h1", "Sign in"), about, field("Admin key", key), complaint, h("button.main", "Sign in")));
  key.focus();
}

document.querySelector("nav").append(...Object.entries(PAGES).map(([name, page]) => h("a", { href: `#${name}` }, page.title)));
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
document.querySelector("#theme").onclick = () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (dataset.theme = isDark ? "light" : "dark"));
};
leave.onclick = () => act(() => sessionStorage.removeItem("key"));
onhashchange = () => act(() => (newKey = null));
setInterval(() => {
  const page = PAGES[currentName()];
  if (page.isLive && !isLocked && !document.hidden && !page.isPaused?.()) show();
}, REFRESH_MS);
show();
