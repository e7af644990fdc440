
const teamsPage = {
  title: "Teams",
  role: "member",
  refreshMs: 5000,
  load: () => Promise.all([api("/admin/teams"), usageBy("team")]),
  draw([{ teams }, usage]) {
    const titles = present(["Name", "Status", "Keys", "Sign-on groups", "Limits", "Spent", may("admin") && "Actions"]);
    const list = teams.length
      ? h(".card", table(titles, teams, (team) => team.name, (team) => teamRow(team, usage.get(team.name))))
      : empty("No teams", "Put keys in a team to give them one budget, and to see what they spend together.");
    return [heading("Teams", "A team's keys share its models, rates and budget.", may("admin") && mainButton("Add a team", () => editTeam(null))), list];
  },
};

function teamRow(team, usage) {
  const remove = () =>
    askFirst(`Delete ${team.name}?`, "Delete", "Its requests stay in the ledger.", () => api(namedPath("teams", team.name), { method: "DELETE" }));
  return [
    link("requests", { team: team.name }, h("strong", team.name)),
    badge(team.status),
    link("keys", { team: team.name }, counted(team.keys.length, "key")),
    team.groups.join(", "),
    describeLimits(team),
    describeSpending(team, usage),
    team.source === "config" ? faint("in the config") : h(".fields", button("Edit", () => editTeam(team), team.name), button("Delete", remove, team.name)),
  ];
}

function editTeam(team) {
  // A directory's group names often have spaces, so only commas separate them.
  const groups = textSetting("groups", "Sign-on groups, with commas", "the team's name", (text) => present(text.split(",").map((name) => name.trim())));
  const settings = [...LIMIT_SETTINGS, groups];
  openSettings({ title: team ? `Edit ${team.name}` : "Add a team", verb: team ? "Save" : "Add", kind: "teams", settings, item: team });
}
