import type Anthropic from '@anthropic-ai/sdk';
import type { Content, Tool } from '@google/genai';
import type OpenAI from 'openai';
import type { ProviderMessage, ProviderTool } from '../../src/tools/providers.ts';

// Checked by tsc, and never run: what the service sends must be what each official SDK accepts.

type Accepts<Official, Ours extends Official> = Ours;

export type Checked = [
  Accepts<OpenAI.ChatCompletionFunctionTool, ProviderTool['openai']>,
  Accepts<OpenAI.ChatCompletionToolMessageParam, ProviderMessage['openai']>,
  Accepts<OpenAI.Responses.FunctionTool, ProviderTool['openai-responses']>,
  Accepts<OpenAI.Responses.ResponseInputItem, ProviderMessage['openai-responses']>,
  Accepts<Anthropic.Tool, ProviderTool['anthropic']>,
  Accepts<Anthropic.MessageParam, ProviderMessage['anthropic']>,
  Accepts<Tool, ProviderTool['gemini']>,
  Accepts<Content, ProviderMessage['gemini']>,
];
