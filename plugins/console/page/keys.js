
const keysPage = {
  title: "Keys",
  role: "member",
  refreshMs: 5000,
  load: () => Promise.all([api("/admin/keys"), usageBy("key")]),
  draw([{ keys }, usage], params) {
    const shown = keys.filter((key) => !params.team || key.team === params.team);
    const about = params.team ? [`The keys of the team ${params.team}. `, link("keys", {}, "Show all")] : "What callers show Waypost. Providers' keys never appear here.";
    const titles = present(["Name", "Status", "Team", "Key", "Limits", "Spent", may("admin") && "Actions"]);
    const list = shown.length
      ? h(".card", table(titles, shown, (key) => key.name, (key) => keyRow(key, usage.get(key.name))))
      : empty("No caller keys", "Give each person or program its own, to limit it and see what it spends.");
    return [heading("Keys", about, may("admin") && mainButton("Issue a key", () => editKey(null))), list];
  },
};

function keyRow(key, usage) {
  const path = namedPath("keys", key.name);
  const revoke = () => askFirst(`Revoke ${key.name}?`, "Revoke", "It stops working at once. This cannot be undone.", () => api(path, { method: "DELETE" }));
  const controls = [button("Edit", () => editKey(key), key.name), button("Rotate", () => rotateKey(key), key.name), button("Revoke", revoke, key.name)];
  const isIssued = key.source === "issued";
  return [
    link("requests", { key: key.name }, h("strong", key.name)),
    badge(key.status),
    key.team,
    [isIssued ? h("code", key.hint) : faint("in the config"), key.previous_expires && h("", h("small", `The old secret works until ${moment(key.previous_expires)}`))],
    describeLimits(key),
    describeSpending(key, usage),
    isIssued && key.status !== "revoked" && h(".fields", controls),
  ];
}

async function editKey(key) {
  if (!key && !isSignedIn()) throw new Error("Set server.admin_key first: the first key closes this server, and this console with it.");
  const teams = (await api("/admin/teams")).teams.map((team) => team.name);
  const team = {
    name: "team",
    draw: (value) => select("Team", "team", [["", "none"], ...new Set(present([teams, value]))], { value }),
    read: (fields) => fields.team || null,
  };
  const settings = [
    team,
    textSetting("expires", "Expires", "24h, or a date", String),
    ...LIMIT_SETTINGS,
    textSetting("tools", "Tools", "none", splitNames),
    textSetting("files", "Stored files", "its own", splitNames),
  ];
  openSettings({ title: key ? `Edit ${key.name}` : "Issue a key", verb: key ? "Save" : "Issue", kind: "keys", settings, item: key });
}

function rotateKey({ name }) {
  const rotate = async ({ overlap }) => {
    const rotated = await api(`${namedPath("keys", name)}/rotate`, { method: "POST", body: { overlap: overlap.trim() } });
    return () => showSecret(rotated);
  };
  const about = h("p", "The key gets a new secret, and keeps its limits and spending. Enter 0s to end the old secret now.");
  openForm(`Rotate ${name}`, "Rotate", rotate, about, input("The old secret works for", "overlap", { value: "1h", required: true }));
}

// The secret exists only in this dialog, which is emptied when it closes.
function showSecret(key) {
  const copy = async () => {
    getSelection().selectAllChildren(dialog.querySelector("pre"));
    // Browsers have no clipboard API on plain HTTP beyond localhost.
    const isCopied = await navigator.clipboard?.writeText(key.key).then(() => true, () => false);
    render(dialog.querySelector("[role=status]"), isCopied ? "Copied." : "Selected. Copy it with the keyboard.");
  };
  const controls = h(".fields", h("button.main", { type: "button", onclick: copy }, "Copy"), closeButton("Done"), h("p.faint", { role: "status" }));
  openDialog(`The key ${key.name}`, h(".stack", h("p", "Copy it now. It cannot be shown again."), h("pre", key.key), warningsOf(key), controls));
}
