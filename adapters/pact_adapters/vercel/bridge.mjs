// Does the jobs that node.py sends, through Vercel's AI SDK. It is started in the folder that holds the packages.

import { createRequire } from "node:module";

const require = createRequire(`${process.cwd()}/`);
const { createOpenAICompatible } = require("@ai-sdk/openai-compatible");
globalThis.AI_SDK_LOG_WARNINGS = false;

const awaited = new Map();
let calls = 0;

const send = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);

// Of the tap, or of a tool, for the job `id`.
const ask = (id, question) =>
  new Promise((resolve) => {
    awaited.set(++calls, { id, resolve });
    send({ id, call: calls, ...question });
  });

// A request goes over the pipe, so this process opens no connection.
async function fetch(url, { headers, body }) {
  const [status, type, text] = await ask(+headers["pact-job"], { route: url.slice(BASE.length), body });
  return new Response(text, { status, headers: { "content-type": type } });
}

// A model builds its schemas anew, which costs as much as a call, so all trials share one.
const BASE = "http://127.0.0.1";
const model = createOpenAICompatible({ name: "pact", baseURL: BASE, supportsStructuredOutputs: true, fetch }).chatModel("pact");

const callSettings = (settings, output) => ({
  temperature: settings.temperature,
  topP: settings.top_p,
  maxOutputTokens: settings.max_tokens,
  stopSequences: settings.stop,
  seed: settings.seed,
  frequencyPenalty: settings.frequency_penalty,
  presencePenalty: settings.presence_penalty,
  providerOptions:
    output || settings.reasoning_effort
      ? { pact: { reasoningEffort: settings.reasoning_effort, strictJsonSchema: false } }
      : undefined,
});

const responseFormat = (schema) => (schema ? { type: "json", name: "answer", schema } : undefined);

function partOf(part) {
  if (part.type === "text") return part;
  const { data, format, url, file_data: file, filename } = part[part.type];
  if (part.type === "input_audio") return { type: "file", mediaType: `audio/${format}`, data };
  const [header, encoded] = (url ?? file).split(",");
  return { type: "file", mediaType: header.slice("data:".length, header.indexOf(";")), data: encoded, filename };
}

function promptOf(messages) {
  const toolNames = new Map();
  return messages.map(({ role, content, tool_calls: calls = [], tool_call_id: toolCallId }) => {
    if (role === "system") return { role, content };
    if (role === "tool") {
      const output = { type: "text", value: content };
      return { role, content: [{ type: "tool-result", toolCallId, toolName: toolNames.get(toolCallId), output }] };
    }
    const parts = Array.isArray(content) ? content.map(partOf) : [{ type: "text", text: content }];
    for (const { id, function: called } of calls) {
      toolNames.set(id, called.name);
      parts.push({ type: "tool-call", toolCallId: id, toolName: called.name, input: called.arguments });
    }
    return { role, content: parts };
  });
}

async function turn({ id, turn: { messages, settings, tools, output } }) {
  const options = {
    ...callSettings(settings, output),
    prompt: promptOf(messages),
    tools: tools.map(({ parameters, ...named }) => ({ type: "function", ...named, inputSchema: parameters })),
    responseFormat: responseFormat(output),
    headers: { "pact-job": `${id}` },
  };
  const parts = settings.stream ? (await model.doStream(options)).stream : (await model.doGenerate(options)).content;
  let text = "";
  const made = [];
  for await (const part of parts) {
    if (part.type === "error") throw part.error;
    if (part.type === "text" || part.type === "text-delta") text += part.text ?? part.delta;
    if (part.type === "tool-call") made.push([part.toolName, part.input, part.toolCallId]);
  }
  return [text, made];
}

async function agent({ id, turn: { messages, settings, tools, output } }) {
  const { Output, ToolLoopAgent, jsonSchema, tool } = require("ai");
  const offered = ({ name, description, parameters }) => {
    const execute = (input) => ask(id, { name, input });
    return [name, tool({ description, inputSchema: jsonSchema(parameters), execute })];
  };
  const prompt = promptOf(messages);
  const loop = new ToolLoopAgent({
    ...callSettings(settings, output),
    model,
    headers: { "pact-job": `${id}` },
    instructions: prompt[0].role === "system" ? prompt.shift().content : undefined,
    allowSystemInMessages: true,
    tools: Object.fromEntries(tools.map(offered)),
    // `Output.object` throws at an answer that breaks the schema. The harness judges that, and asks again.
    output: output ? { ...Output.text(), responseFormat: Promise.resolve(responseFormat(output)) } : undefined,
    // The tap counts the steps.
    stopWhen: () => false,
    maxRetries: 0,
    onError: () => {},
  });
  if (!settings.stream) return (await loop.generate({ messages: prompt })).text;
  const streamed = await loop.stream({ messages: prompt });
  for await (const part of streamed.fullStream) if (part.type === "error") throw part.error;
  return streamed.text;
}

async function receive(message) {
  // A job that is over waits for ever at its next question, and is collected.
  if ("forget" in message) {
    for (const [call, { id }] of awaited) if (id === message.forget) awaited.delete(call);
    return;
  }
  if ("call" in message) {
    awaited.get(message.call)?.resolve(message.given);
    return awaited.delete(message.call);
  }
  const { id, job } = message;
  try {
    send({ id, result: await { turn, agent }[job](message) });
  } catch (error) {
    send({ id, error: String(error?.message ?? error) });
  }
}

// Not `readline`, which also ends a line at U+2028.
let unread = "";
process.stdin.setEncoding("utf8");
process.stdin.on("data", (chunk) => {
  const lines = chunk.split("\n");
  lines[0] = unread + lines[0];
  unread = lines.pop();
  for (const line of lines) receive(JSON.parse(line));
});
process.stdin.on("close", () => process.exit());
