import { stem } from 'porter2';
import { SEARCH_LIMITS } from './limits.ts';
import { toSimplified, type Word } from './tokenizer.ts';
import { STOP_WORDS } from './word-lists.ts';

/** What a request asks for, or a skill does. Words alone cannot tell "to order" from "an order". */
export type Action = keyof typeof VERBS;

/** Model-written: everyday verbs, and those that most often start the summary of an operation in public APIs. */
const VERBS = {
  read: `get fetch retrieve find search look lookup locate list show view check query read track tell see browse
    download export describe display obtain preview discover monitor
    查询 查找 搜索 查看 获取 检索 了解 查 寻找 找到 显示 列出 下载 导出 监控 监测 跟踪 追踪`,
  analyze: `analyze analyse judge assess evaluate classify compare calculate compute estimate predict count detect
    verify validate 分析 评估 计算 预测 比较 判断 验证 校验`,
  write: 'write compose draft generate make build design draw 撰写 生成 制作 写',
  create: 'create 创建',
  add: 'add insert register upload import invite assign attach subscribe 添加 新增 注册 上传 导入 邀请 订阅',
  buy: 'order buy purchase book reserve schedule rent place arrange 安排 预订 预定 预约 购买 订购 下单 买 订',
  pay: 'pay transfer charge 支付 付款 转账',
  refund: 'refund reimburse 退款 退货',
  translate: 'translate 翻译',
  play: 'play listen stream 播放',
  send: 'send post share email notify reply 发送 通知 回复',
  set: 'set configure 设置 配置 设定',
  update: `update change modify edit rename reschedule patch replace reset adjust
    修改 更新 更改 调整 替换 重置`,
  delete: 'delete remove cancel erase revoke terminate detach 删除 取消 移除 撤销 清除 终止',
  run: 'run execute start restart trigger launch 运行 执行 启动',
  enable: 'enable activate 启用 开启',
  stop: 'stop disable deactivate pause suspend 停止 停用 禁用 暂停 关闭',
  approve: 'approve accept 批准',
  reject: 'reject decline deny 拒绝 驳回',
};

/** These give the user information. People use their verbs loosely, so one can stand for another. */
const INFORMING: readonly Action[] = ['read', 'analyze', 'write'];
/** "Make a booking", "create a payment". */
const MAKING: readonly Action[] = [
  'write',
  'create',
  'add',
  'set',
  'buy',
  'pay',
  'refund',
  'translate',
  'send',
];

/** The other actions that can meet a request for each action. */
const SERVED_BY: Partial<Record<Action, readonly Action[]>> = {
  read: INFORMING,
  analyze: INFORMING,
  write: MAKING,
  create: MAKING,
  add: ['write', 'create', 'set', 'send'],
  set: ['write', 'create', 'add', 'update', 'buy', 'enable'],
  update: ['set'],
  delete: ['stop'],
  enable: ['set', 'update', 'add'],
  stop: ['set', 'update', 'delete'],
  approve: ['set', 'update'],
  reject: ['set', 'update', 'delete'],
};

const ACTION_BY_VERB = new Map(
  Object.entries(VERBS).flatMap(([action, verbs]) =>
    verbs.split(/\s+/).map((verb) => [verb, action as Action] as const),
  ),
);
const ACTION_BY_STEM = new Map([...ACTION_BY_VERB].map(([verb, action]) => [stem(verb), action]));
/** Unlike "order" or "stream", these are seldom nouns in an id. */
const ONLY_VERB = /^(?:get|fetch|retrieve|find|create|add|send|update|delete|remove|cancel)$/;

/** A word is taken for a verb at the start of a clause, or after one of these words. A past form asks for nothing. */
const ENGLISH_VERB =
  /(?<=(?:^|[\n.,;:!?]|\b(?:to|and|or|then|please|can|will|you|me|i|we|it|that|which|users?))\s{0,3})\b[a-z]+(?![a-z])(?<![^e]ed)|(?<=\b(?:for|in|by) )[a-z]+ing\b/g;
/** A verb of one character is also part of many nouns, so it counts only where a request begins. */
const CHINESE_VERB = new RegExp(
  `${[...ACTION_BY_VERB.keys()].filter((verb) => /^\p{sc=Han}{2}/u.test(verb)).join('|')}|(?<=^|[我请想要，。])[查写买订](?!单)`,
  'gu',
);
const QUESTION = /^\s*(?:what|where|when|which|who|is|are|has|have|did)\b|\bme (?:with )?(?:a|the) list\b/;
/** "Generate an analysis" asks for an analysis. */
const ANALYSIS = /\b(?:analysis|assessment|comparison|estimate|evaluation|forecast|prediction)\b/;
/** The first word after any courtesy. A word such as "the" after it makes it a verb, but "this week" is a time. */
const COMMAND =
  /^\s*(?:(?:please|(?:can|could|will|would) you|i(?: want| need| would like|['’]d like) to),? )*([a-z]+)\b( (?:the|this|these|those|my|our) (?!next|last|week|month|year|morning|afternoon|evening|[a-z]+day))?/;
/** "Seed", "embed", "ping" and "apply" only look inflected. */
const INFLECTED = /(?:[^s]s|(?<!e|emb)ed|[aeiouy][^aeiouy]*ing|[^p]ly)$/;
/** "Rank the players" and "get ranked players" ask for the same. */
const ASKS_FOR_RESULT =
  /^(?:recommend|suggest|rank|sort|filter|summari[sz]e|extract|explain|clarify|identify|determine)$/;
/** In "I want to surprise my son. Any ideas?", the question is the request. */
const LATER_QUESTION = /[.!] [^.!?]*\?/;

export interface TextActions {
  /** In order of appearance. */
  actions: readonly Action[];
  /** The stem of each word that stands where a verb would, whether it is listed or not. */
  verbs: ReadonlySet<string>;
  /** The word that may be the verb of a text which has no listed one, as in "archive this message". */
  command: Command | undefined;
}

interface Command {
  word: string;
  hasObject: boolean;
}

/** The actions of a request, a description or an example. */
export function actionsIn(text: string): TextActions {
  const plain = toSimplified(text.slice(0, SEARCH_LIMITS.grammarChars)).toLowerCase();
  const verbs = new Set(
    [...(plain.match(ENGLISH_VERB) ?? []), ...(plain.match(CHINESE_VERB) ?? [])].map(stem),
  );
  const actions = [...verbs].flatMap((verb) => ACTION_BY_STEM.get(verb) ?? []);
  if (QUESTION.test(plain)) actions.push('read');
  if (ANALYSIS.test(plain)) actions.push('analyze');
  return { actions, verbs, command: actions.length === 0 ? commandIn(plain) : undefined };
}

function commandIn(text: string): Command | undefined {
  const [, word, object] = COMMAND.exec(text) ?? [];
  if (!word || STOP_WORDS.has(word) || INFLECTED.test(word) || ASKS_FOR_RESULT.test(word)) return undefined;
  return LATER_QUESTION.test(text) ? undefined : { word, hasObject: object !== undefined };
}

export interface SkillActions {
  /** The main action comes first. */
  offered: readonly Action[];
  /** Named in its "not for" text. */
  ruledOut: readonly Action[];
  /** The stem of each word of its id, and of that word's opposite: "lock" and "unlock". */
  opposites: readonly (readonly [own: string, opposite: string])[];
  /** If it only reads: the words of its id, except those that its description or examples use as verbs. */
  itemWords: readonly string[];
}

export function actionsOfSkill(
  idWords: readonly string[],
  { claims, disclaimers }: { claims: string; disclaimers: readonly string[] },
  examples: readonly string[],
): SkillActions {
  const described = actionsIn(claims);
  const named = actionsOfId(idWords);
  // After its first verb, a description often mentions what other skills do.
  const own = named.length > 0 ? [...named, ...described.actions.slice(0, 1)] : described.actions;
  const shown = examples.map(actionsIn);
  const offered = [...new Set([...own, ...shown.flatMap(({ actions }) => actions)])];
  const isVerb = (word: string): boolean => [described, ...shown].some(({ verbs }) => verbs.has(stem(word)));
  const onlyReads = offered.length === 1 && offered[0] === 'read';
  const denied = actionsIn(disclaimers.join('\n')).actions;
  return {
    offered,
    ruledOut: denied.filter((action) => !offered.includes(action) && !INFORMING.includes(action)),
    // In `list_unread` and in "unlisted videos", the prefix describes items, not the action.
    opposites: named.includes('read')
      ? []
      : idWords.flatMap(oppositesOf).filter(([, opposite]) => !described.verbs.has(opposite)),
    itemWords: onlyReads ? idWords.filter((word) => !isVerb(word)) : [],
  };
}

function oppositesOf(word: string): SkillActions['opposites'] {
  const opposite = word.startsWith('un') ? word.slice(2) : `un${word}`;
  // "Unit" is not the opposite of "it".
  return STOP_WORDS.has(opposite) ? [] : [[stem(word), stem(opposite)]];
}

/** An id has one verb: "order" is a noun in `query_order_status`, in `order_get` and in `shop_orders`. */
function actionsOfId(words: readonly string[]): Action[] {
  const verb =
    words.find((word) => ONLY_VERB.test(word)) ??
    words.find((word) => word === 'put' || ACTION_BY_VERB.has(word));
  // An imported operation is often named after its HTTP method.
  if (verb === 'post') return ['send', 'add'];
  if (verb === 'put') return ['set'];
  const action = ACTION_BY_STEM.get(stem(verb ?? words[0] ?? ''));
  return action ? [action] : [];
}

/** Whether the request asks for something else than the skill does. False if either is unknown. */
export function actionsDiffer({ actions, verbs, command }: TextActions, skill: SkillActions): boolean {
  const { offered, ruledOut, opposites, itemWords } = skill;
  // `list_archived` only reads what "archive" has done.
  if (command && otherForms(command, itemWords).some((word) => word.endsWith('ed'))) return true;
  if (opposites.some(([own, opposite]) => verbs.has(opposite) && !verbs.has(own))) return true;
  if (offered.length === 0) return actions.some((action) => ruledOut.includes(action));
  return actions.length > 0 && !actions.some((asked) => offered.some((own) => serves(own, asked)));
}

/**
 * Whether the request has an unlisted verb that a skill with a known action does not claim.
 * "Price this option" is for `get_option_price`, but "label this issue" is hardly for `list_labels`.
 */
export function actionsMayDiffer(
  { command }: TextActions,
  { offered, itemWords }: SkillActions,
  isClaimed: (word: string) => boolean,
): boolean {
  if (!command?.hasObject || offered.length === 0) return false;
  return !isClaimed(command.word) || otherForms(command, itemWords).length > 0;
}

function otherForms({ word }: Command, words: readonly string[]): string[] {
  return words.filter((each) => each !== word && stem(each) === stem(word));
}

function serves(offered: Action, asked: Action): boolean {
  const both = [offered, asked];
  // To run a report, a query or a script can mean anything but to end it.
  if (both.includes('run')) return !both.includes('stop') && !both.includes('delete');
  return offered === asked || SERVED_BY[asked]?.includes(offered) === true;
}

/** Whether the request's first verb names the skill's main action. Later verbs often only give background. */
export function mainActionsAgree(
  { actions: [asked], command }: TextActions,
  { offered: [main] }: SkillActions,
  idWords: readonly Word[],
): boolean {
  if (command?.hasObject) return idWords.some(({ text }) => text === command.word);
  return asked !== undefined && asked === main;
}
