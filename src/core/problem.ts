/** Something wrong with a skill's files. */
export interface Problem {
  severity: 'error' | 'warning';
  /** Absolute. */
  file: string;
  line?: number;
  message: string;
  skill?: string;
  version?: string;
}

export function formatProblem({ file, line, severity, message }: Problem): string {
  return `${file}${line === undefined ? '' : `:${line}`}: ${severity}: ${message}`;
}
