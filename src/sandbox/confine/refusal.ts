import { Failure } from '../../core/errors.ts';

/** The machine cannot confine skills. The message ends with the command that runs without confinement. */
export class CannotConfine extends Failure {
  constructor(
    readonly reason: string,
    argv: readonly string[] = process.argv,
  ) {
    super(
      'UNAVAILABLE',
      `Skills cannot be confined on this machine: ${reason}.\n` +
        'To run them with all the rights of your user, which is safe only for skills that you trust:\n\n' +
        `  ${commandLine(argv)} --sandbox off\n`,
    );
  }
}

function commandLine([node = 'node', script = '', ...args]: readonly string[]): string {
  // Through the package's `bin` link, the script is a command by itself.
  const program = script.endsWith('.js') ? [node, script] : [script];
  return [...program, ...args].map(shellQuote).join(' ');
}

function shellQuote(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
