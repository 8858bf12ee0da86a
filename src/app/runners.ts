import type { Policy } from '../access/policy.ts';
import type { PipelineParts } from '../invoke/pipeline.ts';
import type { ModelClient } from '../model/client.ts';
import { createCodeRunner } from '../runners/code.ts';
import { createFetch } from '../runners/fetch.ts';
import { askModel } from '../runners/model/ask.ts';
import { createModelRunner } from '../runners/model/runner.ts';
import { createScriptRunner } from '../runners/script.ts';
import { runValidator } from '../runners/validator.ts';
import { createWorkflowRunner } from '../runners/workflow/runner.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Reviews } from '../store/reviews.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';

interface RunnerParts {
  sandbox: Pick<Sandbox, 'run'>;
  model: ModelClient;
  reviews: Reviews;
  policy: Policy;
  env: NodeJS.ProcessEnv;
  telemetry: Telemetry;
}

export function createRunners(parts: RunnerParts): Pick<PipelineParts, 'runners' | 'validator'> {
  const { sandbox, model, telemetry } = parts;
  return {
    runners: {
      code: createCodeRunner(sandbox, {
        fetch: createFetch(parts),
        model: (run, messages) => askModel(model, run, messages),
      }),
      script: createScriptRunner(sandbox, parts.env),
      model: createModelRunner(parts),
      workflow: createWorkflowRunner(telemetry),
    },
    validator: (run, output) => runValidator(sandbox, run, output),
  };
}
