
// Kept outside the page, so that the draft and the answer are still there after a visit to the request.
const playground = { model: "auto", prompt: "Say hello in three languages.", run: null };

// How an answer's `finish_reason` is shown, if it is not a plain end.
const ENDINGS = {
  length: ["cut_off", "The answer reached its limit of tokens, so it is incomplete."],
  content_filter: ["refused", "The provider's content filter stopped this answer."],
  tool_calls: ["answered", "The model asked for a tool, which the playground does not run."],
};

const playgroundPage = {
  title: "Playground",
  role: "member",
  refreshMs: 5000,
  // Names to suggest. A member may not read the chains, and gets their team's models.
  load: async () => (may("viewer") ? (await api("/admin/chains")).chains.map((chain) => chain.name) : (await api("/v1/models")).data.map((model) => model.id)),
  isFinal: () => true,
  draw(names) {
    const draft = (name) => ({ name, required: true, value: playground[name], oninput: ({ target }) => (playground[name] = target.value) });
    const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.form.requestSubmit();
    const ask = form(
      "card.stack",
      runPrompt,
      input("A route, an alias or provider:model", "model", { ...draft("model"), list: "names" }),
      h("datalist", { id: "names" }, names.map((value) => h("option", { value }))),
      field("Prompt", h("textarea", draft("prompt"), { rows: 7, onkeydown })),
      h(".fields", h("button.main", "Send"), button("Stop", () => playground.run?.controller.abort()), h("small", "Ctrl+Enter also sends")),
    );
    const about = `A real request, as ${state.me.name}. It is paid for like any other.`;
    return [heading("Playground", about), h(".columns", ask, h("section.card.stack", { id: "result", "aria-label": "Result" }, drawRun(playground.run)))];
  },
};

function drawRun(run) {
  const status = h("p", { role: "status" }, run ? [badge(run.status), " ", run.note] : faint("The answer and its route will show here."));
  if (!run) return status;
  const { route, request } = run;
  const about = facts({
    [run.text ? "Served by" : "Last tried"]: route.provider && h("code", targetOf(route)),
    "Chosen by": route.source,
    Calls: route.attempts,
    Changed: route.changed,
    Time: duration(Math.round((run.ended ?? performance.now()) - run.began)),
    Cost: request && dollars(request.cost_usd),
  });
  return [status, run.text && h(".answer", { id: "answer" }, run.text), about, request && [timeline(request), link("request", { id: run.id }, "Open this request")]];
}

async function runPrompt({ model, prompt }) {
  playground.run?.controller.abort();
  // The id is chosen here, so that a request that is stopped before any reply can still be found.
  const id = `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
  const run = { id, controller: new AbortController(), began: performance.now(), status: "waiting", note: "", text: "", route: {} };
  playground.run = run;
  draw();
  document.querySelector("#result").scrollIntoView({ block: "nearest" });
  const clock = setInterval(draw, 100);
  try {
    [run.status, run.note] = await streamAnswer(run, model.trim(), prompt);
  } catch (error) {
    if (run.controller.signal.aborted) [run.status, run.note] = ["stopped", run.text && "You stopped it, so the answer is incomplete."];
    else {
      const why = error instanceof TypeError ? "The connection to Waypost failed." : error.message;
      [run.status, run.note] = run.text ? ["cut_off", why] : [error.status < 500 ? "refused" : "failed", why];
    }
  }
  clearInterval(clock);
  run.ended = performance.now();
  draw();
  run.request = await findRequest(id);
  draw();
}

// The ledger gets a stopped request only once Waypost notices, and another replica's only after its next write.
async function findRequest(id) {
  for (const wait of [0, 300, 1000, 2000]) {
    await new Promise((resolve) => setTimeout(resolve, wait));
    const found = await api(`/admin/requests${query({ id })}`).catch(() => null);
    if (found?.requests.length) return found.requests[0];
  }
  return null;
}

// Returns how the answer ended, as a status and a note.
async function streamAnswer(run, model, content) {
  const body = { model, stream: true, messages: [{ role: "user", content }] };
  const headers = { "x-waypost-surface": "console", "x-request-id": run.id };
  const response = await send("/v1/chat/completions", { method: "POST", headers, body, signal: run.controller.signal });
  const readRoute = (valueOf) => {
    for (const name of ["provider", "model", "source", "attempts", "changed"]) run.route[name] = valueOf(`x-waypost-${name}`) ?? run.route[name];
  };
  readRoute((name) => response.headers.get(name));
  if (!response.ok) throw failureOf(response.status, await response.text());

  let [finish, refusal] = [null, ""];
  for await (const line of linesOf(response)) {
    // The route comes in a comment when the headers were sent before it was known, or when the stream is resumed.
    if (line.startsWith(":")) readRoute((name) => line.match(`${name}=(\\S+)`)?.[1]);
    const event = line.startsWith("data:") && parseJson(line.slice(5));
    if (event?.error) throw new Error(event.error.message);
    const { delta, finish_reason: reason } = event?.choices?.[0] ?? {};
    run.text += delta?.content ?? "";
    refusal += delta?.refusal ?? "";
    finish = reason ?? finish;
    if (run.text) run.status = "answering";
    else if (delta?.reasoning_content || delta?.reasoning) run.status = "thinking";
  }
  if (refusal) return ["refused", refusal];
  if (!finish) throw new Error("The stream ended before the answer did.");
  return Object.hasOwn(ENDINGS, finish) ? ENDINGS[finish] : ["answered", run.text ? "" : "The answer was empty."];
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    yield* lines;
  }
}
