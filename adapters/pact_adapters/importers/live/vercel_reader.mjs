// node vercel_reader.mjs MODULE EXPORT RESULT: describes the export as JSON, in the file RESULT. See vercel.py.

import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";

const [file, name, result] = process.argv.splice(2);
process.argv[1] = "pact";
const lost = (reason) => ({ $lost: reason });
const verbatim = (value) => ({ $verbatim: JSON.stringify(value) });
const mapped = (object, change) => Object.fromEntries(Object.entries(object).map(([k, v]) => [k, change(v, k)]));
const isPlain = (value) => [Object.prototype, null].includes(Object.getPrototypeOf(value));

function plain(value, depth = 0) {
  if (value === undefined || value === null) return null;
  if (["string", "number", "boolean"].includes(typeof value)) return value;
  if (depth < 16 && Array.isArray(value)) return value.map((each) => plain(each, depth + 1));
  if (depth < 16 && typeof value === "object" && isPlain(value)) return mapped(value, (each) => plain(each, depth + 1));
  return lost(`\`${value.name || value.constructor?.name}\` is code, which PACT does not run`);
}

async function modelOf(model) {
  if (typeof model === "string") return { provider: "gateway", name: model };
  const [provider, api] = String(model.provider).split(".");
  const described = { provider, name: model.modelId, responses_api: api === "responses" || null };
  if (!model.config) return { ...described, wrapper: lost("middleware, and the address of its model, are code") };
  const { url, headers, fetch, transformRequestBody, baseURL } = model.config;
  const rest = plain({ fetch, transformRequestBody });
  // Only OpenAI's protocol is called at an address of the user's.
  if (!url || provider === "azure" || !/^_?OpenAI/.test(model.constructor.name)) return { ...described, ...rest, baseURL };
  let sent = {};
  try {
    sent = await headers();
  } catch {
    // Its key is not set here.
  }
  const { authorization, "user-agent": _, ...others } = Object.fromEntries(new Headers(JSON.parse(JSON.stringify(sent))));
  return {
    ...described,
    ...rest,
    base_url: url({ path: "", modelId: model.modelId }),
    api_key: authorization?.replace(/^Bearer /, ""),
    headers: others,
    supportsStructuredOutputs: model.supportsStructuredOutputs || null,
  };
}

async function toolOf({ type, description, inputSchema, execute, ...rest }, sdk) {
  if (type?.startsWith("provider")) return lost("a provider's own tool is not offered");
  const parameters = verbatim(await sdk().asSchema(inputSchema).jsonSchema);
  let runs = execute ? { execute: true } : lost("it has no `execute`");
  if (/\.(generate|stream)\(|\b(generateText|streamText|generateObject)\(/.test(execute)) {
    runs = lost("its code calls an agent or a model, which PACT could neither see nor replace");
  } else if (/\b(experimental_context|messages)\b/.test(String(execute).split(/=>|\)\s*\{/)[0].replace(/^[^}]*\}/, ""))) {
    runs = lost("its code uses the context of its call, which exists only in the SDK's own run");
  }
  return { ...plain(rest), description: plain(description), parameters, function: runs };
}

// A condition keeps its count in a closure, so it is tried on ever longer runs.
function conditionOf(condition) {
  if (/^\(\{ ?steps ?\}\) ?=> ?steps\.length ?=== ?\w+$/.test(condition)) {
    for (let length = 1; length <= 10000; length++) if (condition({ steps: { length } })) return { stepCountIs: length };
  }
  return plain(condition);
}

async function agentOf(value) {
  const isAgent = value?.version === "agent-v1" || (value?.settings && typeof value.generate === "function");
  const settings = isAgent ? value.settings : value;
  if (typeof settings?.model !== "string" && !settings?.model?.modelId) return null;
  const { id, model, tools = {}, stopWhen, output = settings.experimental_output, instructions, ...rest } = settings;
  delete rest.experimental_output;
  const sdk = () => createRequire(file)("ai");
  const format = await output?.responseFormat;
  const entries = await Promise.all(Object.entries(tools).map(async ([key, tool]) => [key, await toolOf(tool, sdk)]));
  const messages = typeof instructions === "object" ? [instructions].flat() : null;
  return {
    ...plain(rest),
    name: id,
    instructions: messages ? messages.map((message) => message.content).join("\n\n") : plain(instructions),
    instructionOptions: plain(messages?.map((message) => message.providerOptions).filter(Boolean)),
    model: await modelOf(model),
    tools: Object.fromEntries(entries),
    stopWhen: stopWhen ? [stopWhen].flat().map(conditionOf) : [{ stepCountIs: isAgent ? 20 : 1 }],
    output: format?.type === "json" ? verbatim(format.schema ?? { type: ["object", "array"] }) : null,
  };
}

function failure(error) {
  // The stack of a module's syntax error does not say where it is.
  const checked = error instanceof SyntaxError ? spawnSync(process.execPath, ["--check", file]).stderr : "";
  const frames = `${checked}\n${error?.stack}`.matchAll(/(?:^|[\s(])((?:file:\/\/)?\/[^\n:()]+):(\d+)/g);
  const own = [...frames].find(([, path]) => !path.includes("/node_modules/") && !path.endsWith("/vercel_reader.mjs"));
  const where = own && { file: own[1].startsWith("file:") ? fileURLToPath(own[1]) : own[1], line: Number(own[2]) };
  return { error: String(error), ...where };
}

// Node reads only some TypeScript, so the project's own `tsx` does it where there is one.
if (/\.m?ts$/.test(file)) {
  try {
    await import(pathToFileURL(createRequire(file).resolve("tsx")));
  } catch {}
}

let said;
try {
  const exported = await import(pathToFileURL(file));
  const value = name.split(".").reduce((holder, key) => holder?.[key], exported);
  said = value === undefined ? { exports: Object.keys(exported) } : { agent: await agentOf(value) };
} catch (error) {
  said = failure(error);
}
writeFileSync(result, JSON.stringify(said));
process.exit();
