
const OUTCOMES = ["ok", "cached", "refused", "failed", "broken", "cancelled"];
const wasServed = (request) => tone(request.outcome) === "good";
const targetOf = ({ provider, model }) => present([provider, model]).join(":");

const requestsPage = {
  title: "Requests",
  role: "member",
  load: (params) => api(`/admin/requests${query({ ...params, limit: 50 })}`),
  top(params) {
    const filter = (label, name) => input(label, name, { value: params[name] });
    const outcome = select("Outcome", "outcome", [["", "any"], ...OUTCOMES], { value: params.outcome });
    const fields = [filter("Request id", "id"), filter("Key", "key"), filter("Team", "team"), filter("User", "user"), outcome];
    return [heading("Requests", "From the ledger, newest first. Times are in this browser's zone."), searchForm("requests", params, fields)];
  },
  draw({ requests, next_cursor: cursor }, params) {
    if (!requests.length) {
      const example = `export OPENAI_BASE_URL=${location.origin}${urlOf("/v1")}`;
      return query(params) ? empty("No request matches", "Filters match whole names. Try fewer of them.") : empty("No requests yet", "Send one from the playground, or point a client here.", example);
    }
    const titles = ["Time", "Outcome", "Target", "Caller", "#Calls", "#Took", "#Cost"];
    return [h(".card", table(titles, requests, (request) => `${request.id} ${request.unix_millis}`, requestRow)), pager("requests", params, cursor)];
  },
};

function requestRow(request) {
  const target = targetOf(request);
  return [
    link("request", { id: request.id }, h("span.time", moment(request.unix_millis))),
    badge(request.outcome),
    wasServed(request) || request.attempts ? [!wasServed(request) && faint("last tried "), h("code", target)] : faint("none was called"),
    [request.key, request.team && faint(` in ${request.team}`), request.user && faint(` for ${request.user}`)],
    request.attempts,
    duration(request.duration_ms),
    dollars(request.cost_usd),
  ];
}

const requestPage = {
  title: "Request",
  role: "member",
  parent: "requests",
  // A recorded request never changes, and its prompt may be large.
  isFinal: (found) => found !== null,
  async load({ id = "" }) {
    if (!/^\.{0,2}$/.test(id)) return api(`/admin/requests/${encodeURIComponent(id)}`).catch(missingAsNull);
    // A browser would resolve this id as a path, so it is searched for, which leaves out the prompt.
    const [latest, ...earlier] = id ? (await api(`/admin/requests${query({ id })}`)).requests : [];
    return latest ? { ...latest, earlier } : null;
  },
  draw(found, { id }) {
    const top = heading("Request", h("code", id), link("requests", {}, "All requests"));
    if (!found) return [top, empty("No such request", "It may still be running, be older than ledger.keep, or belong to another team.")];
    const parsed = found.prompt && parseJson(found.prompt);
    const prompt = found.prompt && h("section.card", h("h2", "Prompt"), h("pre", parsed ? JSON.stringify(parsed, null, 2) : found.prompt));
    return [top, requestCard(found, "Outcome"), prompt, found.earlier.map((request) => requestCard(request, "An earlier call with this id"))];
  },
};

function requestCard(request, title) {
  const filtered = (name) => request[name] && link("requests", { [name]: request[name] }, request[name]);
  const about = facts({
    [wasServed(request) ? "Served by" : "Last tried"]: (wasServed(request) || request.attempts > 0) && h("code", targetOf(request)),
    Ended: moment(request.unix_millis),
    Took: duration(request.duration_ms),
    "First token": request.first_token_ms !== null && duration(request.first_token_ms),
    API: request.api,
    Status: request.status || null,
    Route: request.route,
    Key: filtered("key"),
    Team: filtered("team"),
    User: filtered("user"),
    Tags: request.tags.join(", "),
    Surface: request.surface,
    Task: request.task,
    Plugin: present([request.plugin, request.purpose]).join(": "),
    Tokens: `${count(request.input_tokens)} in, ${count(request.output_tokens)} out${request.estimated ? " (estimated)" : ""}`,
    Cost: dollars(request.cost_usd),
    "Provider's id": request.provider_request_id,
  });
  return h("section.card.stack", h("h2", title, " ", badge(request.outcome)), about, timeline(request));
}

function timeline({ trail, attempts, provider, model, outcome, duration_ms: total }) {
  // The ledger keeps no trail for a single, uneventful call.
  const shown = trail.length || !attempts ? trail : [{ provider, model, outcome, called: true, start_ms: 0, ms: total }];
  const share = (ms) => `${(100 * ms) / (total || 1)}%`;
  const draw = (attempt) => {
    // The attempt that answered, or was cancelled, lasts until the request ends.
    const ms = ["ok", "cancelled"].includes(attempt.outcome) ? total - attempt.start_ms : (attempt.ms ?? 0);
    const style = { marginLeft: `min(${share(attempt.start_ms)}, 100% - .4rem)`, width: share(ms) };
    const why = [attempt.choice && `chosen: ${words(attempt.choice)}`, attempt.queued_ms > 0 && `queued ${duration(attempt.queued_ms)}`];
    const how = present([attempt.called ? duration(ms) : "skipped", attempt.endpoint, why, attempt.status, attempt.message]).join(" · ");
    return h(
      "li.attempt",
      h("", h("code", targetOf(attempt)), " ", badge(attempt.outcome), h("", h("small", how))),
      h(".track", h(`.${attempt.called ? tone(attempt.outcome) : "faint"}`, { style })),
    );
  };
  return shown.length > 0 && h("ol.attempts", { "aria-label": "Attempts" }, shown.map(draw));
}
