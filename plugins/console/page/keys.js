
// The key that was just issued. It is shown until the operator leaves the page.
let newKey = null;

const keysPage = {
  title: "Keys",
  load: async () => (await api("/admin/keys")).keys,
  draw(keys) {
    const made = newKey && h(".card", { role: "status" }, h("h2", `The key ${newKey.name}`), h("p.faint", "Copy it now. It cannot be shown again."), h("pre", newKey.key));
    const list = keys.length
      ? h(".card", table(["Name", "Status", "Key", "Limits", "Spent", "Action"], keys.map(keyRow)))
      : empty("No caller keys", "Give each person or program its own, to limit it and see what it spends.");
    return [heading("Keys", "What callers show Waypost. Providers' keys never appear here."), made, list, keyForm()];
  },
};

function keyRow(key) {
  const limits = [
    key.rpm && `${count(key.rpm)} requests/min`,
    key.tpm && `${count(key.tpm)} tokens/min`,
    key.concurrency && `${key.concurrency} at once`,
    key.models && `models: ${key.models.join(", ")}`,
    key.tools.length && `tools: ${key.tools.join(", ")}`,
    key.files.length && `files: ${key.files.join(", ")}`,
    key.expires && `until ${key.expires.slice(0, 10)}`,
  ];
  const { usd, per } = key.budget ?? {};
  const share = { max: usd, value: key.spent_usd, low: 0.8 * usd, high: 0.999 * usd, optimum: 0, ariaLabel: "Share of the budget" };
  const budget = key.budget && [h("span.faint", ` of ${dollars(usd)} ${per === "total" ? "in all" : `a ${per}`}`), h("meter", share)];
  const revoke = () =>
    confirm(`Revoke ${key.name}? This cannot be undone.`) && api(`/admin/keys/${encodeURIComponent(key.name)}`, { method: "DELETE" });
  return [
    h("strong", key.name),
    badge(key.status),
    key.hint ? h("code", key.hint) : h("span.faint", "in the config"),
    limits.filter(Boolean).join(" · ") || h("span.faint", "none"),
    [dollars(key.spent_usd), budget],
    key.hint && key.status !== "revoked" && button(`revoke ${key.name}`, "Revoke", revoke),
  ];
}

function keyForm() {
  const create = ({ name, models, rpm, usd }) =>
    act(async () => {
      const body = { name, rpm, models: models || undefined, budget: usd ? { usd, per: "month" } : undefined };
      if (!sessionStorage.getItem("key")) throw new Error("Set server.admin_key first: the first key closes this server, and this console with it.");
      newKey = await api("/admin/keys", { method: "POST", body });
    });
  const fields = [
    field("Name", h("input", { name: "name", required: true, autocomplete: "off" })),
    field("Models", h("input", { name: "models", placeholder: "all" })),
    field("Requests a minute", h("input", { name: "rpm", type: "number", min: 1, placeholder: "any" })),
    field("Dollars a month", h("input", { name: "usd", type: "number", min: 0, step: "any", placeholder: "any" })),
  ];
  return h("section.card", h("h2", "Issue a key"), form("fields", create, fields, h("button.main", { id: "issue" }, "Issue")));
}
