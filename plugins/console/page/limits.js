
// The limits that keys and teams have in common: how they are shown, and how they are edited.

const PERIODS = { day: "a day", week: "a week", month: "a month", total: "in all" };
const describeBudget = ({ usd, per }) => `${dollars(usd)} ${PERIODS[per]}`;

function describeLimits(limits) {
  const lines = present([
    limits.models && `models: ${limits.models.join(", ") || "none"}`,
    limits.rpm && `${count(limits.rpm)} requests/min`,
    limits.tpm && `${count(limits.tpm)} tokens/min`,
    limits.concurrency && `${limits.concurrency} at once`,
    limits.user_budget && `${describeBudget(limits.user_budget)} for each user`,
    limits.tools?.length > 0 && `tools: ${limits.tools.join(", ")}`,
    limits.files?.length > 0 && `files: ${limits.files.join(", ")}`,
    limits.expires && `until ${moment(limits.expires)}`,
  ]);
  return lines.length ? lines.map((line) => h("", line)) : faint("none");
}

// Without a budget, spending is for all time, like `usage`.
function describeSpending({ name, budget, spent_usd: spent }, usage) {
  if (!budget) return spending(spent, usage?.unpriced);
  const share = { max: budget.usd, low: 0.8 * budget.usd, high: 0.999 * budget.usd, optimum: 0, value: spent };
  return [dollars(spent), faint(` of ${describeBudget(budget)}`), h("meter", share, { "aria-label": `Share of the budget of ${name}` })];
}

async function usageBy(dimension) {
  const { groups } = await api(`/admin/usage?by=${dimension}`);
  return new Map(groups.map((group) => [group[dimension], group]));
}

const splitNames = (text) => text.split(/[\s,]+/).filter(Boolean);

// A setting is a part of a form: `draw` takes its value, and `read` takes the form's fields and gives the value back.
const textSetting = (name, label, placeholder, parse, props) => ({
  name,
  draw: (value) => input(label, name, { value: [value].flat().join(", "), placeholder, ...props }),
  read: (fields) => (fields[name].trim() ? parse(fields[name].trim()) : null),
});
const numberSetting = (name, label) => textSetting(name, label, "no limit", Number, { type: "number", min: 1 });
const budgetSetting = (name, label) => ({
  name,
  draw: (budget) => [
    input(`${label} in dollars`, name, { type: "number", min: 0, step: "any", value: budget?.usd, placeholder: "no limit" }),
    select(`${label} period`, `${name}_per`, Object.entries(PERIODS), { value: budget?.per ?? "month" }),
  ],
  read: (fields) => (fields[name] ? { usd: Number(fields[name]), per: fields[`${name}_per`] } : null),
});

const LIMIT_SETTINGS = [
  budgetSetting("budget", "Budget"),
  budgetSetting("user_budget", "Each user's budget"),
  textSetting("models", "Models", "all", splitNames),
  numberSetting("rpm", "Requests a minute"),
  numberSetting("tpm", "Tokens a minute"),
  numberSetting("concurrency", "Requests at once"),
];

// Edits `item`, or makes a new one if there is none. Only what was changed is sent, so another person's edit survives.
function openSettings({ title, verb, kind, settings, item }) {
  const save = async (fields) => {
    const changes = settings.map(({ name, read }) => [name, read(fields), read(untouched)]).filter(([, now, was]) => JSON.stringify(now) !== JSON.stringify(was));
    const body = Object.fromEntries(changes);
    if (item && !changes.length) return null;
    const saved = await (item
      ? api(namedPath(kind, item.name), { method: "PATCH", body })
      : api(`/admin/${kind}`, { method: "POST", body: { name: fields.name.trim(), ...body } }));
    if (saved.key) return () => showSecret(saved);
    return saved.warnings?.length > 0 && (() => openDialog(`Saved ${saved.name}`, h(".stack", warningsOf(saved), h(".fields", closeButton("Done")))));
  };
  const name = !item && input("Name", "name", { required: true });
  openForm(title, verb, save, name, h(".pairs", settings.map((setting) => setting.draw(item?.[setting.name]))));
  const untouched = Object.fromEntries(new FormData(dialog.querySelector("form")));
}

const warningsOf = ({ warnings = [] }) => warnings.map((warning) => h("p.warn", warning));
