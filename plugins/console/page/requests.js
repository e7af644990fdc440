
const openedRequests = new Set();

const requestsPage = {
  title: "Requests",
  isLive: true,
  // Pause the refresh while a request is expanded, so that rows don't move under the reader.
  isPaused: () => document.querySelector("details[open]"),
  load: async () => (await api("/admin/requests?limit=200")).requests,
  draw(requests) {
    const filters = { all: () => true, fallbacks: (it) => it.trail.length > 1, failures: (it) => tone(it.outcome) !== "good" };
    const shown = requests.filter(filters[chosen.show]);
    const filter = choice("Show", "show", { all: "All", fallbacks: "Retries and fallbacks", failures: "Not answered" });
    const top = heading("Requests", "The latest 200. Open one to see its attempts; the list waits while you read.", filter);
    if (!requests.length) return [top, empty("No requests yet", "Send one from the playground, or point a client here.", `export OPENAI_BASE_URL=${location.origin}/v1`)];
    if (!shown.length) return [top, empty("None of those", "No recent request is of that kind.")];
    const titles = h(".row.titles", ["Time", "Outcome", "Served by", "Key"].map((it) => h("", it)), ["Calls", "Took", "Cost"].map((it) => h(".number", it)));
    return [top, h(".card", titles, shown.map(drawRequest))];
  },
};

function drawRequest(request) {
  const id = `${request.id} ${request.unix_millis}`;
  const row = h(
    "summary.row",
    { id },
    h("span.faint", new Date(request.unix_millis).toLocaleTimeString("en-GB")),
    badge(request.outcome),
    h("code", [request.provider, request.model].filter(Boolean).join(":") || "nobody"),
    h("span", request.key),
    [request.attempts, duration(request.duration_ms), dollars(request.cost_usd)].map((value) => h("span.number", value)),
  );
  const about = facts({
    "Request id": request.id,
    Ended: new Date(request.unix_millis).toLocaleString("en-GB"),
    API: request.api,
    Status: request.status,
    Key: request.key,
    Surface: request.surface,
    Task: request.task,
    Plugin: [request.plugin, request.purpose].filter(Boolean).join(": "),
    "First token": request.first_token_ms !== null && duration(request.first_token_ms),
    Tokens: `${count(request.input_tokens)} in, ${count(request.output_tokens)} out${request.estimated ? " (estimated)" : ""}`,
    Cost: dollars(request.cost_usd),
  });
  const ontoggle = (event) => (event.target.open ? openedRequests.add(id) : openedRequests.delete(id));
  return h("details.request", { open: openedRequests.has(id), ontoggle }, row, h(".opened.stack", timeline(request), about));
}

function timeline({ trail, attempts, provider, model, duration_ms: total }) {
  const plain = attempts ? [{ provider, model, outcome: "ok", called: true, start_ms: 0 }] : [];
  return (trail.length ? trail : plain).map((attempt) => {
    // The attempt that answered, or was cancelled, lasts until the request ends.
    const ms = ["ok", "cancelled"].includes(attempt.outcome) ? total - attempt.start_ms : (attempt.ms ?? 0);
    const style = { marginLeft: `min(${percent(attempt.start_ms, total)}, 100% - .4rem)`, width: percent(ms, total) };
    const why = [attempt.choice && `chosen: ${attempt.choice.replaceAll("_", " ")}`, attempt.queued_ms && `queued ${duration(attempt.queued_ms)}`];
    const how = [attempt.called ? duration(ms) : "skipped", attempt.endpoint, ...why, attempt.status, attempt.message].filter(Boolean).join(" · ");
    return h(
      ".attempt",
      h("", h("code", `${attempt.provider}:${attempt.model}`), " ", badge(attempt.outcome), h("", h("small", how))),
      h(".track", h(`.${attempt.called ? tone(attempt.outcome) : "faint"}`, { style })),
    );
  });
}
