
const COLOURS = ["#14a38b", "#4f7fe0", "#c77d0a", "#a666d6", "#dd6273", "#7e9a3a", "#8a9693"];
const colourOf = (rank) => COLOURS[Math.min(rank, COLOURS.length - 1)];
const DIMENSIONS = { model: "Model", provider: "Provider", route: "Route", team: "Team", key: "Key", user: "User", tag: "Tag", task: "Task", surface: "Surface", plugin: "Plugin" };
const USAGE_PERIODS = { "0d": "Today", "7d": "7 days", "30d": "30 days", "90d": "90 days" };
const [DAY_MS, MAX_CHART_DAYS, MAX_GROUPS] = [864e5, 366, 100];

const dayOf = (ms) => new Date(ms).toISOString().slice(0, 10);
// The first moment of a day that is given as the API takes it: a date, or days before today.
const startOf = (day) => (/^\d+d$/.test(day) ? Date.parse(dayOf(Date.now())) - parseInt(day) * DAY_MS : Date.parse(day));
const usageChoice = ({ by, since = "30d", until = "0d" }) => ({ by: Object.hasOwn(DIMENSIONS, by) ? by : "model", since, until });

const usagePage = {
  title: "Usage",
  role: "member",
  refreshMs: 10000,
  load(params) {
    const choice = usageChoice(params);
    // A request counts under each of its tags, so stacking tags would overstate a day.
    const daily = choice.by === "tag" ? "day" : `day,${choice.by}`;
    return Promise.all([choice.by, daily].map((by) => api(`/admin/usage${query({ ...choice, by })}`)));
  },
  top(params) {
    const choice = usageChoice(params);
    const change = (changes) => navigate("usage", { ...choice, ...changes });
    const isPreset = Object.hasOwn(USAGE_PERIODS, choice.since) && choice.until === "0d";
    const periods = [...Object.entries(USAGE_PERIODS), ...(isPreset ? [] : [["", "Other dates"]])];
    const date = (label, name) => input(label, name, { type: "date", required: true, value: startOf(choice[name]) ? dayOf(startOf(choice[name])) : "" });
    const command = `waypost usage --since ${choice.since}${choice.until === "0d" ? "" : ` --until ${choice.until}`}`;
    const filters = form(
      "card.filters",
      ({ since, until }) => change({ since, until }),
      select("Group by", "by", Object.entries(DIMENSIONS), { value: choice.by, onchange: ({ target }) => change({ by: target.value }) }),
      select("Period", "period", periods, { value: isPreset ? choice.since : "", onchange: ({ target }) => change({ since: target.value, until: "" }) }),
      date("From", "since"),
      date("To", "until"),
      h(".fields", h("button", "Show dates")),
    );
    return [heading("Usage", ["Whole days in UTC, as in ", h("code", command)], button("Download CSV", () => downloadUsage(choice))), filters];
  },
  draw([total, daily], params) {
    if (!total.requests) return empty("Nothing in this period", "Requests show up here a moment after they end.");
    const choice = usageChoice(params);
    const figures = h(
      ".figures",
      spentFigure("Spent", total, "at list prices"),
      figure("Requests", count(total.requests), `${percent(total.failed, total.requests)} not answered`),
      figure("Input tokens", count(total.input_tokens), `${count(total.cache_read_tokens)} read from a cache`),
      figure("Output tokens", count(total.output_tokens), `${count(total.reasoning_tokens)} for reasoning`),
    );
    const ranks = new Map(total.groups.map((group, rank) => [group[choice.by], rank]));
    const series = { days: daysOf(choice), byDay: Map.groupBy(daily.groups, (group) => group.day), rankOf: (group) => ranks.get(group[choice.by]) ?? COLOURS.length };
    const hasPrices = total.cost_usd > 0 || !total.unpriced;
    const charts = h(".columns", hasPrices && chart("Spend", "cost_usd", dollars, series), chart("Requests", "requests", count, series));
    const row = (group, rank) => [
      [choice.by !== "tag" && h("span.swatch", { style: { background: colourOf(rank) } }), group[choice.by] ? h("code", group[choice.by]) : faint("none")],
      ...["requests", "failed", "input_tokens", "output_tokens"].map((name) => count(group[name])),
      spending(group.cost_usd, group.unpriced),
    ];
    const titles = [DIMENSIONS[choice.by], "#Requests", "#Failed", "#Input", "#Output", "#Cost"];
    const rest = total.groups.length > MAX_GROUPS && h("p.faint", `These are the first ${MAX_GROUPS} of ${count(total.groups.length)}. The CSV has them all.`);
    return [figures, charts, h(".card", table(titles, total.groups.slice(0, MAX_GROUPS), (group) => group[choice.by], row), rest)];
  },
};

const spentFigure = (label, { cost_usd: usd, unpriced }, note) =>
  figure(label, dollars(unpriced && !usd ? null : usd), unpriced ? `${counted(unpriced, "request")} had no price` : note);

function daysOf({ since, until }) {
  const last = startOf(until);
  const length = Math.min((last - startOf(since)) / DAY_MS + 1, MAX_CHART_DAYS);
  return Array.from({ length }, (_, at) => dayOf(last - (length - 1 - at) * DAY_MS));
}

function chart(title, measure, format, { days, byDay, rankOf }) {
  const sum = (groups) => groups.reduce((total, group) => total + group[measure], 0);
  const sumOf = (day) => sum(byDay.get(day) ?? []);
  const peak = Math.max(0, ...days.map(sumOf));
  const slices = (day) => {
    const byColour = Map.groupBy(byDay.get(day) ?? [], (group) => colourOf(rankOf(group)));
    return COLOURS.filter((it) => byColour.has(it)).map((background) => h("", { style: { height: `${(100 * sum(byColour.get(background))) / (peak || 1)}%`, background } }));
  };
  const bars = days.map((day) => h("", { title: `${day}: ${format(sumOf(day))}` }, slices(day)));
  return h(
    "section.card",
    h("h2", `${title} a day`),
    h(".axis", format(peak)),
    h(".chart", { role: "img", "aria-label": `${title} for each day, at most ${format(peak)}` }, bars),
    h(".axis", h("span", days[0]), h("span", days.at(-1))),
  );
}

// A plain link could not send the admin key.
async function downloadUsage(choice) {
  const csv = await apiText(`/admin/usage${query({ ...choice, format: "csv" })}`);
  const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `usage-by-${choice.by}.csv` }).click();
  URL.revokeObjectURL(href);
}
