
// Routing and refreshing. A page has a `title`, the least `role` that may see it, and two functions: `load(params)`
// fetches its data, and `draw(data, params)` describes it. It may also have:
//   top(params)    the part that is drawn even if loading fails, such as a search form
//   refreshMs      how often it is loaded again
//   isFinal(data)  whether this data needs no refresh
//   parent         the page that stands for it in the menu

const PAGES = {
  chains: chainsPage,
  requests: requestsPage,
  request: requestPage,
  usage: usagePage,
  teams: teamsPage,
  keys: keysPage,
  audit: auditPage,
  jobs: jobsPage,
  plugins: toolsPage,
  playground: playgroundPage,
};
const REFRESH_MS = 2000;
const [main, menu, corner, notices] = ["main", "header nav", ".corner", "#notices"].map((selector) => document.querySelector(selector));

const state = {
  // Undefined until the server has answered, and null while nobody is signed in.
  me: undefined,
  // The page's data, with the address that it is for and the time at which it came.
  loaded: null,
  // A failed refresh is cleared by the next good one. A failed action stays until it is dismissed.
  loadError: null,
  actionError: null,
  isPaused: false,
  hasSignOn: false,
  signInError: null,
};

function currentRoute() {
  const [, name, search] = location.hash.match(/^#?([^?]*)(.*)$/);
  const isKnown = Object.hasOwn(PAGES, name) && may(PAGES[name].role);
  const shown = isKnown ? name : Object.keys(PAGES).find((it) => may(PAGES[it].role));
  return { name: shown, page: PAGES[shown], params: Object.fromEntries(new URLSearchParams(isKnown ? search : "")) };
}

function navigate(name, params) {
  const hash = `#${name}${query(params)}`;
  if (hash === location.hash) return refresh();
  location.hash = hash;
  // `hashchange` fires later, and a control that is used before then must already know the new address.
  draw();
}

async function act(action) {
  state.actionError = null;
  try {
    await action();
  } catch (error) {
    state.actionError = error;
  }
  draw();
  refresh();
}

let [timer, latestRefresh] = [0, 0];

// A routine refresh that skips the page's data still asks who is signed in, which shows whether the server is up.
async function refresh(isRoutine = false) {
  clearTimeout(timer);
  const [generation, hash] = [++latestRefresh, location.hash];
  let [loaded, loadError] = [state.loaded, null];
  try {
    const me = await identify();
    if (generation !== latestRefresh) return;
    if (state.me && me?.name !== state.me.name) return location.reload();
    state.me = me;
    if (me) {
      const { page, params } = currentRoute();
      const mayKeep = isRoutine && loaded?.hash === hash && (state.isPaused || page.isFinal?.(loaded.data));
      if (!mayKeep) loaded = { hash, data: await page.load(params), at: Date.now() };
    }
  } catch (error) {
    loadError = error;
  }
  if (generation !== latestRefresh) return;
  Object.assign(state, { loaded, loadError });
  // Polling while signed out would only fill the server's log with refusals.
  if (state.me || loadError) timer = setTimeout(() => document.hidden || refresh(true), (state.me && !loadError && currentRoute().page.refreshMs) || REFRESH_MS);
  draw();
}

let drawnName = null;

function draw() {
  const [route, focused] = [state.me && currentRoute(), document.activeElement];
  const loaded = state.loaded?.hash === location.hash ? state.loaded : null;
  const name = route?.name ?? (state.me === null ? "sign-in" : null);
  document.title = present([route?.page.title ?? (name && "Sign in"), "Waypost"]).join(" · ");
  drawHeader(route);
  drawNotices(loaded);
  render(main, h("", { key: name }, route ? drawPage(route, loaded) : state.me === null && signInPage()));

  if (name !== drawnName) {
    (route ? main : main.querySelector("input"))?.focus({ preventScroll: true });
  } else if (focused !== document.body && !focused.isConnected) {
    main.focus({ preventScroll: true });
  }
  drawnName = name;
}

function drawPage({ page, params }, loaded) {
  const top = page.top?.(params);
  if (loaded) return [top, page.draw(loaded.data, params)];
  return [top ?? heading(page.title), !state.loadError && h("p.faint", { id: "loading" }, "Loading…")];
}

function drawHeader(route) {
  const current = route?.page.parent ?? route?.name;
  const pages = route ? Object.entries(PAGES).filter(([, page]) => !page.parent && may(page.role)) : [];
  render(menu, pages.map(([name, page]) => h("a", { key: name, href: `#${name}`, "aria-current": name === current && "page" }, page.title)));
  const quiet = (key, label, action) => h("button.quiet", { key, onclick: () => act(action) }, label);
  render(
    corner,
    state.me?.signed_on && h("small", { id: "me" }, `${state.me.name} (${present([state.me.role, state.me.team]).join(", ")})`),
    route && quiet("pause", state.isPaused ? "Resume updates" : "Pause updates", () => (state.isPaused = !state.isPaused)),
    quiet("theme", "Theme", switchTheme),
    route && isSignedIn() && quiet("leave", "Sign out", signOut),
  );
}

function drawNotices(loaded) {
  const { loadError, actionError } = state;
  const age = loaded && ` This page shows how things were at ${new Date(loaded.at).toLocaleTimeString("en-GB")}.`;
  const dismiss = button("Dismiss", () => {});
  render(
    notices,
    loadError && h(".notice", { key: "load" }, h("p", { role: "alert" }, loadError.message, age, loadError instanceof Unreachable && " Trying again…")),
    actionError && h(".notice", { key: "action" }, h("p", { role: "alert" }, actionError.message), dismiss),
  );
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (dataset.theme = isDark ? "light" : "dark"));
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
dialog.addEventListener("close", () => dialog.open || render(dialog));
document.addEventListener("visibilitychange", () => document.hidden || refresh(true));
addEventListener("hashchange", () => {
  Object.assign(state, { loadError: state.loadError instanceof Unreachable ? state.loadError : null, actionError: null });
  scrollTo(0, 0);
  draw();
  refresh();
});
refresh();
