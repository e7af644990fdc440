// Runs a tool loop with the Vercel AI SDK's defaults, whole or streamed, and prints the last text.
import { createRequire } from "node:module";

const [tools, baseURL, mode] = process.argv.slice(2);
const require = createRequire(`${tools}/node/`);
const load = (name) => import(require.resolve(name));
const { generateText, streamText, jsonSchema, stepCountIs, tool } = await load("ai");
const { createOpenAI } = await load("@ai-sdk/openai");

const inputSchema = jsonSchema({ type: "object", properties: { city: { type: "string" } }, required: ["city"] });
const request = {
  model: createOpenAI({ baseURL, apiKey: "unused" })("agent"),
  prompt: "What is the weather like?",
  tools: { weather: tool({ description: "A tool.", inputSchema, execute: async ({ city }) => `rain in ${city}` }) },
  stopWhen: stepCountIs(3),
  maxRetries: 0,
};
const result = mode === "streamed" ? streamText(request) : await generateText(request);
console.log(await result.text);
