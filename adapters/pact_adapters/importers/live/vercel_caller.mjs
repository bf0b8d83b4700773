// node pact_tools.mjs MODULE EXPORT TOOL: calls one tool of an imported agent, with JSON arguments on standard input.

import { createRequire } from "node:module";
import { resolve } from "node:path";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const [module, name, key] = process.argv.splice(2);
const file = resolve(module);
process.chdir(import.meta.dirname);
const given = await json(process.stdin);
const answer = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

// Node reads only some TypeScript, so the project's own `tsx` does it where there is one.
if (/\.m?ts$/.test(file)) {
  try {
    await import(pathToFileURL(createRequire(file).resolve("tsx")));
  } catch {}
}

let tool, sdk;
try {
  const agent = name.split(".").reduce((holder, part) => holder[part], await import(pathToFileURL(file)));
  tool = agent.tools[key];
  sdk = createRequire(file)("ai");
} catch (error) {
  // An exit would be the tool saying no, which the model is told. A signal makes the trial an error.
  await new Promise((done) => process.stderr.write(`${error}\n`, done));
  process.kill(process.pid, "SIGKILL");
}

try {
  const checked = (await sdk.asSchema(tool.inputSchema).validate?.(given)) ?? { success: true, value: given };
  if (!checked.success) throw checked.error;
  let output = await tool.execute(checked.value, { toolCallId: "call", messages: [] });
  if (output?.[Symbol.asyncIterator]) for await (const latest of output) output = latest;
  answer(typeof output === "string" ? output : JSON.stringify(output ?? null), () => process.exit(0));
} catch (error) {
  process.stderr.write(`\n${String(error).replaceAll("\n", " ")}\n`, () => process.exit(1));
}
