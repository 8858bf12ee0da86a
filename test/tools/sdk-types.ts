import type Anthropic from '@anthropic-ai/sdk';
import type { Content, Tool } from '@google/genai';
import type OpenAI from 'openai';
import type { ProviderMessage, ProviderTool } from '../../src/tools/providers.ts';

// Type-checked but never run: the service's output types must be accepted by each official SDK.

type Accepts<Official, Ours extends Official> = Ours;

export type Checked = [
  Accepts<OpenAI.ChatCompletionFunctionTool, ProviderTool['openai']>,
  Accepts<OpenAI.ChatCompletionMessageParam, ProviderMessage['openai']>,
  Accepts<OpenAI.Responses.FunctionTool, ProviderTool['openai-responses']>,
  Accepts<OpenAI.Responses.ResponseInputItem, ProviderMessage['openai-responses']>,
  Accepts<Anthropic.Tool, ProviderTool['anthropic']>,
  Accepts<Anthropic.MessageParam, ProviderMessage['anthropic']>,
  Accepts<Tool, ProviderTool['gemini']>,
  Accepts<Content, ProviderMessage['gemini']>,
];
