
const toolsPage = {
  title: "Plugins",
  role: "viewer",
  refreshMs: 10000,
  load: () => api("/v1/registry"),
  draw(registry) {
    const plugins = new Map();
    for (const [kind, entries] of Object.entries(registry)) {
      for (const [plugin, own] of Map.groupBy(entries, (entry) => entry.plugin)) {
        plugins.set(plugin, [...(plugins.get(plugin) ?? []), `${words(kind)}: ${own.length}`]);
      }
    }
    const section = (title, entries, about) =>
      entries.length > 0 &&
      h("section.card", { key: title }, h("h2", title), table(["Name", "Plugin", "About"], entries, (it) => it.name, (it) => [h("code", it.name), it.plugin, about(it)]));
    const described = (entry) => entry.description.slice(0, 240);
    const noTools = may("admin")
      ? empty("No tools yet", "Enable a plugin, or add a server under mcp_servers.", "waypost plugins new my-tool")
      : empty("No tools for you", "Only the tools that you may use are listed.");
    return [
      heading("Plugins and tools", "Installed once, for every client."),
      section("Tools", registry.tools, described) || noTools,
      section("Hooks", registry.hooks, (hook) => (hook.blocks_on_failure ? "Blocks when it fails" : "Passed over when it fails")),
      section("Slash commands", registry.commands, described),
      section("Skills", registry.skills, described),
      h("section.card", h("h2", "Loaded plugins"), table(["Plugin", "Registers"], [...plugins], ([name]) => name, ([name, kinds]) => [h("strong", name), kinds.join(" · ")])),
    ];
  },
};
