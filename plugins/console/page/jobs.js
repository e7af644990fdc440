
const jobPath = (name, below = "") => `/admin/cron/${encodeURIComponent(name)}${below}`;

const jobsPage = {
  title: "Jobs",
  role: "viewer",
  async load({ job }) {
    const listed = await api("/admin/cron").catch(missingAsNull);
    const isOpen = listed?.jobs.some(({ name, schedule }) => name === job && schedule);
    return listed && { jobs: listed.jobs, runs: isOpen && (await api(jobPath(job, "/runs"))).runs };
  },
  draw(data, params) {
    const top = heading("Jobs", "Prompts that run on a schedule. Times are in this browser's zone.", data && may("admin") && mainButton("Add a job", addJob));
    if (!data) return [top, empty("Not in this build", "Jobs need the cron feature.")];
    const titles = present(["Name", "State", "Schedule", "Next run", "Last run", may("admin") && "Actions"]);
    const list = data.jobs.length
      ? h(".card", table(titles, data.jobs, (job) => job.name, jobRow))
      : empty("No jobs", "Add one here, under cron.jobs in the config, or from a terminal.", "waypost cron add digest '0 9 * * 1-5' 'Write the digest'");
    return [top, data.runs && runsCard(data.jobs.find((job) => job.name === params.job), data.runs), list];
  },
};

function jobRow(job) {
  const control = (label, action) => button(label, action, job.name);
  const post = (below) => api(jobPath(job.name, below), { method: "POST" });
  const remove = () => askFirst(`Remove ${job.name}?`, "Remove", "Its runs are removed with it.", () => api(jobPath(job.name), { method: "DELETE" }));
  const controls = job.schedule && [
    control("Run now", () => post("/run").then(() => navigate("jobs", { job: job.name }))),
    job.state === "paused" ? control("Resume", () => post("/resume")) : control("Pause", () => post("/pause")),
  ];
  return [
    link("jobs", { job: job.name }, h("strong", job.name)),
    badge(job.state),
    job.error ?? [h("code", job.schedule), faint(` ${job.timezone}`)],
    job.next_run ? moment(job.next_run) : faint("none"),
    job.last_run ? badge(job.last_run.status) : faint("none"),
    h(".fields", controls, !job.in_config && control("Remove", remove)),
  ];
}

function runsCard(job, runs) {
  const row = (run) => [
    moment(run.started),
    badge(run.status),
    run.provider && h("code", { title: run.routes.join("\n") }, targetOf(run)),
    run.provider && dollars(run.cost_usd),
    [run.error && h("p.bad", run.error), run.output && h("pre", run.output)],
  ];
  const list = runs.length ? table(["Started", "Status", "Target", "#Cost", "Answer"], runs, (run) => run.started, row) : h("p.faint", "It has not run yet.");
  return h("section.card.stack", h("h2", `Runs of ${job.name}`), facts({ Prompt: job.prompt }), list, link("jobs", {}, "Hide the runs"));
}

function addJob() {
  const create = ({ name, schedule, prompt, model, deliver }) => {
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    const body = { name: name.trim(), schedule: schedule.trim(), prompt, timezone: timeZone, model: model.trim() || undefined, deliver: splitNames(deliver) };
    return api("/admin/cron", { method: "POST", body });
  };
  openForm(
    "Add a job",
    "Add",
    create,
    h(".pairs", input("Name", "name", { required: true }), input("Schedule", "schedule", { required: true, placeholder: "0 9 * * 1-5" })),
    field("Prompt", h("textarea", { name: "prompt", rows: 4, required: true })),
    h(".pairs", input("Model", "model", { placeholder: "the main one" }), input("Deliver to", "deliver", { placeholder: "nowhere" })),
  );
}
