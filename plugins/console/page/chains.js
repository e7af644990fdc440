
const chainsPage = {
  title: "Chains",
  isLive: true,
  load: () => Promise.all([api("/admin/chains"), api("/admin/usage?since=0d")]),
  draw([{ chains }, today]) {
    const top = heading("Chains", "Where each name goes, in the order that its targets are tried.");
    if (!chains.some((chain) => chain.targets.length)) {
      return [top, empty("No provider is set up", "Give Waypost a key, or start Ollama or LM Studio.", "waypost auth add openrouter")];
    }
    const targets = new Map(chains.flatMap((chain) => chain.targets).map((it) => [`${it.provider}:${it.model} ${it.endpoint}`, it]));
    const ready = [...targets.values()].filter((target) => target.state === "ready").length;
    const figures = h(
      ".figures",
      figure("Targets ready", `${ready} of ${targets.size}`, "on this replica"),
      figure("Requests today", count(today.requests), "since midnight UTC"),
      figure("Answered", percent(today.requests - today.failed, today.requests), `${count(today.failed)} were not`),
      figure("Spent today", dollars(today.cost_usd), `${count(today.input_tokens + today.output_tokens)} tokens`),
    );
    return [top, figures, chains.map(drawChain)];
  },
};

function describeLoad(strategy, load) {
  const list = (title, limits) => {
    const set = Object.entries(limits).filter(([, limit]) => limit !== null);
    return set.length && `${title}: ${set.map(([name, limit]) => `${name} ${count(limit)}`).join(", ")}`;
  };
  return [
    strategy !== "ordered" && `Chosen when ${strategy}`,
    load.latency_ms !== null && `Lately ${duration(load.latency_ms)}`,
    load.in_flight + load.queued && `${count(load.in_flight)} in flight, ${count(load.queued)} waiting`,
    list("Limits", load.limits),
    list("Provider's limits", load.provider_limits),
    list("Learned", load.learned_limits),
  ].filter(Boolean);
}

function drawChain({ name, kind, reason, targets }) {
  const drawTarget = ({ provider, model, state, cause, resting_seconds: seconds, endpoint, strategy, load }, at) => {
    const clear = () => api(`/admin/health?provider=${encodeURIComponent(provider)}`, { method: "DELETE" });
    const isResting = state === "resting";
    const why = !isResting ? cause : cause === "bad_credential" ? "Its key was refused" : `${cause.replaceAll("_", " ")}, ${duration(1000 * seconds)} to go`;
    return h(
      "li",
      h(".top", h("strong", provider), badge(state)),
      h("code", model),
      endpoint && h("small", endpoint),
      why && h("small", why),
      describeLoad(strategy, load).map((line) => h("small", line)),
      isResting && button(`clear ${name} ${at}`, "Clear cooldown", clear),
    );
  };
  const body = targets.length ? h("ol.chain", targets.map(drawTarget)) : h("p.faint", reason);
  return h("section.card", h("h2", name, " ", h("small", kind)), body);
}
