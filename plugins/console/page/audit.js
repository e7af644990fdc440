
const auditPage = {
  title: "Audit",
  role: "viewer",
  load: (params) => api(`/admin/audit${query({ ...params, limit: 50 })}`),
  top(params) {
    const filter = (label, name, placeholder) => input(label, name, { value: params[name], placeholder });
    const fields = [filter("Who", "actor", "operator"), filter("Action", "action", "key.create"), filter("Target", "target", "a key or team")];
    return [heading("Audit", "Every administrative change, newest first. Times are in this browser's zone."), searchForm("audit", params, fields)];
  },
  draw({ events, next_cursor: cursor }, params) {
    if (!events.length) {
      return query(params) ? empty("No change matches", "Filters match whole names. Try fewer of them.") : empty("No changes yet", "Changes to keys, teams, jobs and the config show up here.");
    }
    const row = (event) => [moment(event.unix_millis), event.actor, h("code", event.action), event.target, describeDetails(event.details)];
    return [h(".card", table(["Time", "Who", "Action", "Target", "Details"], events, (event) => event.id, row)), pager("audit", params, cursor)];
  },
};

function describeDetails(details) {
  const text = (value) => (value === null ? "none" : typeof value === "string" ? value : JSON.stringify(value));
  const isSet = ([, value]) => value !== null && value.length !== 0;
  const line = ([name, value]) => h("", faint(`${name}: `), value.to === undefined ? text(value) : `${text(value.from ?? null)} → ${text(value.to)}`);
  return Object.entries(details ?? {}).filter(isSet).map(line);
}
