
// Calls to Waypost, and the ways in which they fail.

const TIMEOUT_MS = 8000;

// Waypost did not answer.
class Unreachable extends Error {}

// Waypost answered with an error.
class Refused extends Error {
  constructor(status, error) {
    super(error.message);
    Object.assign(this, { status, code: error.code });
  }
}

// Derived from the page's own path, so that Waypost can be served under a prefix.
const urlOf = (path) => location.pathname.replace(/\/ui(\/.*)?$/, "") + path;

function query(fields) {
  const text = new URLSearchParams(Object.entries(fields).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

// A browser would resolve the name `..` as a path, and the admin API takes `~NAME` for NAME.
const namedPath = (kind, name) => `/admin/${kind}/~${encodeURIComponent(name)}`;

function send(path, { headers, body, ...options }) {
  const key = sessionStorage.getItem("key");
  const own = { "x-waypost-console": "1", ...(key && { authorization: `Bearer ${key}` }) };
  return fetch(urlOf(path), { ...options, cache: "no-store", headers: { ...own, ...headers }, body: body && JSON.stringify(body) });
}

function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

function failureOf(status, text) {
  const error = parseJson(text)?.error;
  return error?.message ? new Refused(status, error) : new Unreachable(`Something in front of Waypost answered with status ${status}.`);
}

async function apiText(path, options = {}) {
  let response, text;
  try {
    response = await send(path, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
    text = await response.text();
  } catch (error) {
    const why = error.name === "TimeoutError" ? `Waypost has not answered for ${TIMEOUT_MS / 1000} seconds.` : "Waypost cannot be reached.";
    throw new Unreachable(options.method ? `${why} Check whether the change was made before you try again.` : why);
  }
  if (!response.ok) throw failureOf(response.status, text);
  return text;
}

async function api(path, options) {
  const text = await apiText(path, options);
  const body = parseJson(text);
  if (text && !body) throw new Unreachable("Something in front of Waypost answered in its place. Reload the page.");
  return body;
}

// For `.catch`: turns a 404 into null.
function missingAsNull(error) {
  if (error.status !== 404) throw error;
  return null;
}
