import { readFile } from 'node:fs/promises';
import { type Command, InvalidArgumentError } from 'commander';
import type { Flags } from '../../app/settings.ts';
import { LOCAL_CALLER } from '../../core/call.ts';
import {
  evaluate,
  type Evaluation,
  isRight,
  type LabelledRequest,
  NO_SKILL,
  parseRequests,
  type RoutedRequest,
} from '../../search/evaluate.ts';
import { localCommand, withCatalog } from '../local.ts';
import { print, printable, printJson, printTable } from '../output.ts';

type RouteFlags = Flags & { limit?: number; json?: boolean; eval?: string; before?: string };

export function routeCommand(): Command {
  return localCommand('route')
    .description('find the skills that match a request, or evaluate routing on logged requests')
    .argument('[text...]', 'the request, in natural language')
    .option('--limit <count>', 'maximum number of results', parseCount)
    .option('--eval <file>', 'score the requests in a file of {"query", "expect"} lines')
    .option('--before <dir>', 'with --eval: a copy of the skills before a change, to compare with')
    .option('--json', 'print JSON')
    .action((words: string[], flags: RouteFlags, command: Command) => {
      if (flags.eval !== undefined && words.length === 0) return evaluateFile(flags.eval, flags);
      if (words.length === 0 || flags.eval || flags.before)
        command.error('error: give either a request, or --eval FILE with an optional --before DIR');
      return routeOne(words.join(' '), flags);
    });
}

function routeOne(text: string, flags: RouteFlags): Promise<void> {
  return withCatalog(flags, async ({ registry, router }) => {
    const route = await router.route(registry.viewFor(LOCAL_CALLER), text, flags.limit);
    if (flags.json) return printJson(route);
    printTable(
      route.matches.map(({ id, version, score, reason }) => [id, version, score.toFixed(2), reason]),
    );
    if (!route.confident) console.error('Not confident: no skill clearly matches this request.');
    if (route.notice) console.error(route.notice);
  });
}

async function evaluateFile(file: string, flags: RouteFlags): Promise<void> {
  const requests = parseRequests(new TextDecoder().decode(await readFile(file)), file);
  const before = flags.before ? await routeAll(requests, { ...flags, skills: flags.before }) : undefined;
  const after = await routeAll(requests, flags);
  if (flags.json) return printJson({ ...after, before });
  printEvaluation(after, before);
}

function routeAll(requests: LabelledRequest[], flags: Flags): Promise<Evaluation> {
  return withCatalog(flags, async ({ registry, router, settings }) => {
    const view = registry.viewFor(LOCAL_CALLER);
    const known = new Set(view.skills.map(({ id }) => id));
    for (const id of new Set(requests.flatMap(({ expect }) => expect)))
      if (!known.has(id)) console.error(printable(`${id} is not a skill in ${settings.skills.join(', ')}.`));
    const routed: RoutedRequest[] = [];
    for (const request of requests) {
      const { confident, matches } = await router.route(view, request.query, 1);
      routed.push({ ...request, routed: confident ? matches[0]!.id : null });
    }
    return evaluate(routed);
  });
}

function printEvaluation(after: Evaluation, before?: Evaluation): void {
  const percent = (share?: number | null): string =>
    typeof share === 'number' ? `${Math.round(share * 100)}%` : '-';
  const change = (read: (evaluation: Evaluation) => number | null | undefined): string =>
    before && read(before) !== read(after)
      ? `${percent(read(before))} → ${percent(read(after))}`
      : percent(read(after));
  const rows = after.skills.map(({ skill, expected, confusions }) => {
    const own = ({ skills }: Evaluation) => skills.find((score) => score.skill === skill);
    return [
      skill,
      String(expected),
      change((evaluation) => own(evaluation)?.precision),
      change((evaluation) => own(evaluation)?.recall),
      Object.entries(confusions)
        .map(([other, count]) => `${other} (${count})`)
        .join(', '),
    ];
  });
  printTable([['skill', 'requests', 'precision', 'recall', 'confused with'], ...rows]);
  print(`\n${change(({ accuracy }) => accuracy)} of ${after.requests.length} requests are routed correctly.`);
  for (const [index, request] of after.requests.entries()) {
    const earlier = before?.requests[index];
    if (earlier && isRight(earlier) && !isRight(request))
      print(printable(`Regression: ${JSON.stringify(request.query)} → ${request.routed ?? NO_SKILL}`));
  }
}

function parseCount(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('It must be a whole number, 1 or more.');
  return Number(text);
}
