import {
  type DetailedTask,
  type Task,
  type TaskAccess,
  TasksExtension,
} from '@modelcontextprotocol/server/ext/tasks';
import { parseJson, stringifyJson } from '../core/json.ts';
import { isFinished, type Job } from '../jobs/job.ts';
import { JOB_LIMITS } from '../jobs/limits.ts';
import type { McpClient } from '../tools/selection.ts';
import { MCP_LIMITS } from './limits.ts';
import { type ExchangeOf, isNotFound, protocolError } from './request.ts';
import { toolResult } from './results.ts';
import type { McpParts } from './server.ts';

/** The Tasks extension as a view of jobs: a task's id is its job's, and it has no state of its own. */
export function tasksExtension(parts: McpParts, exchangeOf: ExchangeOf): TasksExtension {
  const { dispatcher, registry, toolbox } = parts;

  async function get(id: string, access?: TaskAccess): Promise<DetailedTask | undefined> {
    const peer = peerOf(access);
    const { caller } = peer.options;
    const job = await ifFound(dispatcher.get(id, caller));
    if (!job || !isFinished(job) || job.status === 'cancelled') return job && (taskOf(job) as DetailedTask);
    if (!job.success && job.error.code === 'UNEXPECTED_ERROR') {
      const { code, message, data } = protocolError(job.error);
      return { ...taskOf(job), status: 'failed', statusMessage: message, error: { code, message, data } };
    }
    const result = await toolResult(parts, peer, await toolbox.results.answer(registry.viewFor(caller), job));
    return { ...taskOf(job), status: 'completed', result };
  }

  return new TasksExtension(
    {
      create: () => Promise.reject(new Error('A task begins as a job.')),
      get,
      // A skill never asks for input, so there is nothing to update.
      update: async (id, _responses, access) =>
        !!(await ifFound(dispatcher.get(id, peerOf(access).options.caller))),
      cancel: async (id, access) => !!(await ifFound(dispatcher.cancel(id, peerOf(access).options.caller))),
    },
    {
      // The extension hands its store nothing of a request but this text.
      principal: (context) => {
        const { options, origin, choice } = exchangeOf(context);
        return stringifyJson({ options: { caller: options.caller }, origin, choice } satisfies McpClient);
      },
    },
  );
}

/** A job that failed is a completed task whose result is an error; `failed` is for faults of the service. */
export function taskOf(job: Job): Task {
  const finished = isFinished(job);
  const progress = finished ? undefined : job.progress;
  return {
    taskId: job.id,
    status: !finished ? 'working' : job.status === 'cancelled' ? 'cancelled' : 'completed',
    statusMessage: progress
      ? `${Math.round(progress.fraction * 100)}% ${progress.message ?? ''}`.trim()
      : job.status,
    createdAt: job.created_at,
    lastUpdatedAt: finished ? job.finished_at : (job.started_at ?? job.created_at),
    // Counted from its creation, while a job is kept for a time after its end. Null promises to keep it.
    ttlMs: finished ? Date.parse(job.finished_at) - Date.parse(job.created_at) + JOB_LIMITS.resultsMs : null,
    pollIntervalMs: MCP_LIMITS.taskPollMs,
  };
}

function peerOf(access?: TaskAccess): McpClient {
  return parseJson(access?.principal ?? '') as unknown as McpClient;
}

async function ifFound(job: Promise<Job>): Promise<Job | undefined> {
  try {
    return await job;
  } catch (thrown) {
    if (isNotFound(thrown)) return undefined;
    throw thrown;
  }
}
