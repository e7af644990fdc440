
const playgroundPage = {
  title: "Playground",
  load: async () => (await api("/admin/chains")).chains,
  draw(chains) {
    const route = h("", { id: "route" });
    const answer = h(".answer.faint", { id: "answer", ariaLive: "polite" }, "The answer and its route will show here.");
    let running;
    const submit = async ({ model, prompt }) => {
      running?.abort();
      const { signal } = (running = new AbortController());
      [route, answer].forEach((element) => element.replaceChildren());
      answer.className = "answer";
      await streamAnswer(model, prompt, signal, route, answer).catch((error) => signal.aborted || answer.append(h("p.bad", error.message)));
    };
    const model = h("input", { name: "model", value: "auto", required: true, autocomplete: "off" });
    model.setAttribute("list", "names");
    const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.form.requestSubmit();
    const ask = form(
      "card.stack",
      submit,
      field("A route, an alias or provider:model", model),
      h("datalist", { id: "names" }, chains.map((chain) => h("option", { value: chain.name }))),
      field("Prompt", h("textarea", { name: "prompt", rows: 7, required: true, value: "Say hello in three languages.", onkeydown })),
      h(".fields", h("button.main", "Send"), h("button", { type: "button", onclick: () => running?.abort() }, "Stop")),
    );
    return [heading("Playground", "A real request, as the operator. It is paid for like any other."), h(".columns", ask, h(".card.stack", route, answer))];
  },
};

async function streamAnswer(model, content, signal, route, answer) {
  const body = { model, stream: true, messages: [{ role: "user", content }] };
  const response = await send("/v1/chat/completions", { method: "POST", headers: { "x-waypost-surface": "console" }, body, signal });
  const showRoute = (header) =>
    route.replaceChildren(facts({ Provider: header("provider"), Model: header("model"), "Chosen by": header("source"), Calls: header("attempts"), Changed: header("changed") }));
  showRoute((name) => response.headers.get(`x-waypost-${name}`));
  if (!response.ok) throw new Error((await response.json()).error.message);

  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      // When the first token is slow, the headers have already been sent, so the route arrives in an SSE comment.
      if (line.startsWith(": x-waypost-")) showRoute((name) => line.match(`x-waypost-${name}=(\\S+)`)?.[1]);
      if (!/^data: ?\{/.test(line)) continue;
      const { error, choices } = JSON.parse(line.slice(5));
      if (error) throw new Error(error.message);
      answer.append(choices?.[0]?.delta?.content ?? "");
    }
  }
}
