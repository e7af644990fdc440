
const chainsPage = {
  title: "Chains",
  role: "viewer",
  async load() {
    // Health is worth showing even while the database is down, or in a build that has none.
    const [{ chains }, today] = await Promise.all([api("/admin/chains"), api("/admin/usage?since=0d").catch((error) => ({ error }))]);
    return { today, chains: chains.map((chain) => ({ ...chain, targets: chain.targets.map(withHealth) })) };
  },
  draw({ chains, today }) {
    const top = heading("Chains", "Where each name goes, in the order that its targets are tried.");
    if (!chains.some((chain) => chain.targets.length)) {
      return [top, empty("No provider is set up", "Give Waypost a key, or start Ollama or LM Studio.", "waypost auth add openrouter")];
    }
    const targets = new Map(chains.flatMap((chain) => chain.targets).map((it) => [`${targetOf(it)} ${it.endpoint}`, it]));
    const ready = [...targets.values()].filter((target) => target.state === "ready").length;
    const usage = today.error
      ? figure("Requests today", "unknown", today.error.message)
      : [
          figure("Requests today", count(today.requests), "since midnight UTC"),
          figure("Answered", percent(today.requests - today.failed, today.requests), `${count(today.failed)} not answered`),
          spentFigure("Spent today", today, `${count(today.input_tokens + today.output_tokens)} tokens`),
        ];
    return [top, h(".figures", figure("Targets ready", `${ready} of ${targets.size}`, "on this replica"), usage), chains.map(drawChain)];
  },
};

// To the server, `ready` means that the next request may try the target. That is also true of one whose calls all fail,
// before its circuit breaker opens and whenever a probe is due.
function withHealth(target) {
  const { troubles, state, cause, resting_seconds: seconds } = target;
  if (state === "resting") return { ...target, why: cause === "bad_credential" ? "Its key was refused" : `${words(cause)}, ${duration(1000 * seconds)} to go` };
  if (state !== "ready") return { ...target, why: cause };
  const own = troubles.filter((it) => it.failures > 0 || it.revoked || it.resting_seconds > 0);
  const failing = own.find((it) => it.credential === null);
  if (failing) return { ...target, state: "failing", why: `${words(failing.cause)}, ${counted(failing.failures, "failed request")} in a row` };
  return own.length ? { ...target, state: "degraded", why: own.map((it) => `${it.credential}: ${words(it.cause)}`).join(", ") } : target;
}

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
  const drawTarget = ({ provider, model, state, why, endpoint, strategy, load }) => {
    const clear = () => api(`/admin/health${query({ provider })}`, { method: "DELETE" });
    return h(
      "li",
      h(".top", h("strong", provider), badge(state)),
      h("code", model),
      endpoint && h("small", endpoint),
      why && h("small", why),
      describeLoad(strategy, load).map((line) => h("small", line)),
      state === "resting" && may("admin") && button("Clear cooldown", clear, `of ${provider}`),
    );
  };
  const body = targets.length ? h("ol.chain", targets.map(drawTarget)) : h("p.faint", reason);
  return h("section.card", { key: name }, h("h2", name, " ", h("small", kind)), body);
}
