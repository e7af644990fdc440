
const jobPath = (name, below = "") => `/admin/cron/${encodeURIComponent(name)}${below}`;
const moment = (time) => (time ? new Date(time).toLocaleString("en-GB") : h("span.faint", "none"));

const jobsPage = {
  title: "Jobs",
  isLive: true,
  // Pause the refresh while the form has input, which a redraw would erase.
  isPaused: () => [...document.querySelectorAll("main form [name]")].some((control) => control.value),
  async load() {
    if (!(await api("/v1/registry/routes")).data.some((route) => route.name === "/admin/cron")) return null;
    const { jobs } = await api("/admin/cron");
    const isOpen = jobs.some((job) => job.name === chosen.job);
    return { jobs, runs: isOpen && (await api(jobPath(chosen.job, "/runs"))).runs };
  },
  draw(data) {
    const top = heading("Jobs", "Prompts that run on a schedule. Times are in this browser's zone.");
    if (!data) return [top, empty("Not in this build", "Jobs need the cron feature.")];
    const list = data.jobs.length
      ? h(".card", table(["Name", "State", "Schedule", "Next run", "Last run", "Actions"], data.jobs.map(jobRow)))
      : empty("No jobs", "Add one below, under cron.jobs in the config, or from a terminal.", "waypost cron add digest '0 9 * * 1-5' 'Write the digest'");
    return [top, list, data.runs && runsCard(data.runs), jobForm()];
  },
};

function jobRow(job) {
  const control = (label, action) => button(`${label} ${job.name}`, label, action);
  const post = (below) => () => api(jobPath(job.name, below), { method: "POST" });
  const remove = () => confirm(`Remove ${job.name} and its runs?`) && api(jobPath(job.name), { method: "DELETE" });
  const controls = job.schedule && [
    control("Runs", () => (chosen.job = job.name)),
    control("Run now", () => ((chosen.job = job.name), post("/run")())),
    job.state === "paused" ? control("Resume", post("/resume")) : control("Pause", post("/pause")),
  ];
  return [
    h("strong", { title: job.prompt ?? "" }, job.name),
    badge(job.state),
    job.error ?? [h("code", job.schedule), h("span.faint", ` ${job.timezone}`)],
    moment(job.next_run),
    job.last_run ? badge(job.last_run.status) : moment(null),
    h(".fields", controls, !job.in_config && control("Remove", remove)),
  ];
}

function runsCard(runs) {
  const row = (run) => [
    moment(run.started),
    badge(run.status),
    run.provider && h("code", { title: run.routes.join("\n") }, `${run.provider}:${run.model}`),
    run.provider && dollars(run.cost_usd),
    [run.error && h("p.bad", run.error), run.output && h("pre", run.output)],
  ];
  const list = runs.length ? table(["Started", "Status", "Served by", "#Cost", "Answer"], runs.map(row)) : h("p.faint", "It has not run yet.");
  return h("section.card", h("h2", `Runs of ${chosen.job}`), list);
}

function jobForm() {
  const create = ({ name, schedule, prompt, model, deliver }) => {
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    const body = { name, schedule, prompt, timezone: timeZone, model: model || undefined, deliver: deliver.split(/[ ,]+/).filter(Boolean) };
    act(() => api("/admin/cron", { method: "POST", body }));
  };
  const fields = [
    field("Name", h("input", { name: "name", required: true, autocomplete: "off" })),
    field("Schedule", h("input", { name: "schedule", required: true, placeholder: "0 9 * * 1-5" })),
    field("Prompt", h("input", { name: "prompt", required: true })),
    field("Model", h("input", { name: "model", placeholder: "the main one" })),
    field("Deliver to", h("input", { name: "deliver", placeholder: "nowhere" })),
  ];
  return h("section.card", h("h2", "Add a job"), form("fields", create, fields, h("button.main", { id: "add" }, "Add")));
}
