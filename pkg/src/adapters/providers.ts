// `toolstamp/providers`: plain tool arrays for the OpenAI and Anthropic APIs. It needs no SDK.

import { stringifyExact } from "../exact.js";
import { JsonText, messageOf } from "../json.js";
import type { CallOptions, Gate } from "../node/types.js";
import { bind, byName, type Handlers, type ObjectSchema } from "./bind.js";
import { dataUrl, type ImageType, Pictured } from "./content.js";

interface OpenAiCall {
  id: string;
  function: { name: string; arguments: string };
}

interface OpenAiAnswer {
  role: "tool";
  tool_call_id: string;
  content: string;
}

interface OpenAiImages {
  role: "user";
  content: ({ type: "text"; text: string } | { type: "image_url"; image_url: { url: string } })[];
}

interface AnthropicCall {
  id: string;
  name: string;
  input: unknown;
}

interface AnthropicAnswer<Content> {
  type: "tool_result";
  tool_use_id: string;
  content: Content;
  is_error: boolean;
}

type AnthropicBlock =
  | { type: "text"; text: string }
  | { type: "image"; source: { type: "base64"; media_type: ImageType; data: string } };

export interface OpenAiTools {
  /** For `tools` in a Chat Completions request. */
  tools: {
    type: "function";
    function: { name: string; description: string; parameters: ObjectSchema };
  }[];
  /** Answers one of a message's `tool_calls`. A denial or a failure is the answer's content. */
  run(call: OpenAiCall, options?: CallOptions): Promise<OpenAiAnswer>;
  /** Answers them all, in order. An answer holds only text, so images follow in a user message. */
  runAll(
    calls: readonly OpenAiCall[],
    options?: CallOptions,
  ): Promise<(OpenAiAnswer | OpenAiImages)[]>;
}

export interface AnthropicTools {
  /** For `tools` in a Messages request. */
  tools: { name: string; description: string; input_schema: ObjectSchema }[];
  /** Answers a `tool_use` block with text. A denial or a failure sets `is_error`. */
  run(block: AnthropicCall, options?: CallOptions): Promise<AnthropicAnswer<string>>;
  /** Answers them all, in order, with images as images. */
  runAll(
    blocks: readonly AnthropicCall[],
    options?: CallOptions,
  ): Promise<AnthropicAnswer<string | AnthropicBlock[]>[]>;
}

export function openaiTools(gate: Gate, handlers: Handlers = {}): OpenAiTools {
  const bound = bind(gate, handlers);
  const reply = async ({ id, function: called }: OpenAiCall, options?: CallOptions) => {
    // For a function with no parameters, some models send no text at all.
    const args = new JsonText(called.arguments || "{}");
    const { content, is_error } = await answer(
      byName(bound, called.name)(gate, args, { callId: id, ...options }),
    );
    const message: OpenAiAnswer = {
      role: "tool",
      tool_call_id: id,
      content: `${is_error ? "Error: " : ""}${content}`,
    };
    const images =
      content instanceof Pictured ? content.parts.filter((part) => part.type === "image") : [];
    return { message, images };
  };
  return {
    tools: bound.map(({ name, description, schema }) => ({
      type: "function",
      function: { name, description, parameters: schema },
    })),
    run: async (call, options) => (await reply(call, options)).message,
    async runAll(calls, options) {
      const answers: OpenAiAnswer[] = [];
      const content: OpenAiImages["content"] = [];
      for (const call of calls) {
        const { message, images } = await reply(call, options);
        answers.push(message);
        for (const image of images) {
          content.push(
            { type: "text", text: `An image that the tool call ${call.id} returned:` },
            { type: "image_url", image_url: { url: dataUrl(image) } },
          );
        }
      }
      return content.length > 0 ? [...answers, { role: "user", content }] : answers;
    },
  };
}

export function anthropicTools(gate: Gate, handlers: Handlers = {}): AnthropicTools {
  const bound = bind(gate, handlers);
  const reply = async <Content>(
    { id, name, input }: AnthropicCall,
    shown: (content: string | Pictured) => Content,
    options?: CallOptions,
  ): Promise<AnthropicAnswer<Content>> => {
    const { content, is_error } = await answer(
      byName(bound, name)(gate, input, { callId: id, ...options }),
    );
    return { type: "tool_result", tool_use_id: id, content: shown(content), is_error };
  };
  return {
    tools: bound.map(({ name, description, schema }) => ({
      name,
      description,
      input_schema: schema,
    })),
    run: (block, options) => reply(block, String, options),
    async runAll(blocks, options) {
      const answers = [];
      for (const block of blocks) answers.push(await reply(block, anthropicContent, options));
      return answers;
    },
  };
}

function anthropicContent(content: string | Pictured): string | AnthropicBlock[] {
  if (typeof content === "string") return content;
  return content.map(({ mediaType, data }) => ({
    type: "image",
    source: { type: "base64", media_type: mediaType, data },
  }));
}

async function answer(
  running: Promise<unknown>,
): Promise<{ content: string | Pictured; is_error: boolean }> {
  try {
    const result = await running;
    const isContent = typeof result === "string" || result instanceof Pictured;
    const content = isContent ? result : stringifyExact(result ?? null);
    return { content, is_error: false };
  } catch (error) {
    return { content: messageOf(error), is_error: true };
  }
}
