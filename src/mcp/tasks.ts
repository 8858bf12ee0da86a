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
import { isNotFound, type McpServices, protocolError, type RequestLookup } from './request.ts';
import { toCallToolResult } from './results.ts';

/** Implements the MCP Tasks extension on top of jobs. A task has the id of its job and no state of its own. */
export function tasksExtension(services: McpServices, requestOf: RequestLookup): TasksExtension {
  const { jobs, registry, toolbox } = services;

  async function get(id: string, access?: TaskAccess): Promise<DetailedTask | undefined> {
    const client = clientOf(access);
    const { caller } = client.options;
    const job = await ignoreNotFound(jobs.get(id, caller));
    if (!job || !isFinished(job) || job.status === 'cancelled') return job && (taskOf(job) as DetailedTask);
    if (!job.success && job.error.code === 'UNEXPECTED_ERROR') {
      const { code, message, data } = protocolError(job.error);
      return { ...taskOf(job), status: 'failed', statusMessage: message, error: { code, message, data } };
    }
    const result = await toolbox.results.format(registry.viewFor(caller), caller, job);
    return { ...taskOf(job), status: 'completed', result: toCallToolResult(client, result) };
  }

  return new TasksExtension(
    {
      create: () => Promise.reject(new Error('Tasks are created only by submitting a job.')),
      get,
      // Skills never ask for input, so an update only checks that the task exists.
      update: async (id, _responses, access) =>
        !!(await ignoreNotFound(jobs.get(id, clientOf(access).options.caller))),
      cancel: async (id, access) =>
        !!(await ignoreNotFound(jobs.cancel(id, clientOf(access).options.caller))),
    },
    {
      // This string is the only request data that the extension passes to its store.
      principal: (context) => {
        const { options, origin, choice } = requestOf(context);
        return stringifyJson({ options: { caller: options.caller }, origin, choice } satisfies McpClient);
      },
    },
  );
}

/** A failed job is a `completed` task with an error result. The status `failed` is only for internal errors. */
export function taskOf(job: Job): Task {
  const finished = isFinished(job);
  const progress = finished ? undefined : job.progress;
  return {
    taskId: job.id,
    status: !finished ? 'working' : job.status === 'cancelled' ? 'cancelled' : 'completed',
    statusMessage: progress
      ? `${Math.round(progress.fraction * 100)}% ${progress.message ?? ''}`.trim()
      : job.status === 'waiting'
        ? 'A person must approve or deny this call. Do not send it again.'
        : job.status,
    createdAt: job.created_at,
    lastUpdatedAt: finished ? job.finished_at : (job.started_at ?? job.created_at),
    // MCP counts the TTL from creation, but job retention starts when the job ends. Null means no expiry.
    ttlMs: finished ? Date.parse(job.finished_at) - Date.parse(job.created_at) + JOB_LIMITS.resultsMs : null,
    pollIntervalMs: MCP_LIMITS.taskPollMs,
  };
}

function clientOf(access?: TaskAccess): McpClient {
  return parseJson(access?.principal ?? '') as unknown as McpClient;
}

async function ignoreNotFound(job: Promise<Job>): Promise<Job | undefined> {
  try {
    return await job;
  } catch (error) {
    if (isNotFound(error)) return undefined;
    throw error;
  }
}
