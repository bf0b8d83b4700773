import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { ToolLoopAgent, stepCountIs, tool } from "ai";
import { z } from "zod";
import { stock } from "./shop.mjs";

console.log("loading");
const provider = createOpenAICompatible({ name: "shop", baseURL: process.env.SHOP_URL, apiKey: process.env.SHOP_KEY });

export const agent = new ToolLoopAgent({
  id: "clerk",
  model: provider("small"),
  instructions: "You work in a shop.",
  temperature: 0.3,
  maxOutputTokens: 40,
  stopWhen: stepCountIs(4),
  onStepFinish: () => {},
  tools: {
    count: tool({
      description: "Counts an item.",
      inputSchema: z.object({ item: z.string(), crates: z.number().default(1) }),
      execute: async ({ item, crates }) => stock(item, crates),
    }),
  },
});
