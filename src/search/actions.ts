import { stem } from 'porter2';
import { SEARCH_LIMITS } from './limits.ts';
import { toSimplified } from './tokenizer.ts';

/** What a request asks for, or a skill does. Words alone cannot tell "to order" from "an order". */
export type Action = keyof typeof VERBS;

/** Model-written from general knowledge. */
const VERBS = {
  read: `get fetch retrieve find search look lookup locate list show view check query read track tell see browse
    查询 查找 搜索 查看 获取 检索 了解 查`,
  analyze: `analyze analyse judge assess evaluate classify compare calculate compute estimate predict count detect
    分析 评估 计算 预测 比较 判断`,
  create: 'write compose draft create generate make build design draw 撰写 生成 创建 制作 写',
  add: 'add insert 添加 新增',
  buy: 'order buy purchase book reserve schedule rent place arrange 安排 预订 预定 预约 购买 订购 下单 买 订',
  pay: 'pay transfer charge 支付 付款 转账',
  refund: 'refund reimburse 退款 退货',
  translate: 'translate 翻译',
  play: 'play listen stream 播放',
  send: 'send post share email notify reply 发送 通知 回复',
  update: 'update change modify edit rename reschedule 修改 更新 更改',
  delete: 'delete remove cancel erase 删除 取消 移除',
};

const ACTION_BY_VERB = new Map(
  Object.entries(VERBS).flatMap(([action, verbs]) =>
    verbs.split(/\s+/).map((verb) => [stem(verb), action as Action] as const),
  ),
);

/** A word is taken for a verb at the start of a clause, or after one of these words. */
const ENGLISH_VERB =
  /(?<=(?:^|[\n.,;:!?]|\b(?:to|and|or|then|please|can|will|you|me|i|we|it|that|which|users?))\s{0,3})\b[a-z]+|(?<=\b(?:for|in|by) )[a-z]+ing\b/g;
/** A verb of one character is also part of many nouns, so it counts only where a request begins. */
const CHINESE_VERB = new RegExp(
  `${[...ACTION_BY_VERB.keys()].filter((verb) => /^\p{sc=Han}{2}/u.test(verb)).join('|')}|(?<=^|[我请想要，。])[查写买订](?!单)`,
  'gu',
);
const QUESTION = /^\s*(?:what|where|when|which|who|is|are|has|have|did)\b/;
/** "Generate an analysis" asks for an analysis. */
const ANALYSIS = /\b(?:analysis|assessment|comparison|estimate|evaluation|forecast|prediction)\b/;

/** The actions of a request, a description or an example. */
export function actionsIn(text: string): Set<Action> {
  const plain = toSimplified(text.slice(0, SEARCH_LIMITS.grammarChars)).toLowerCase();
  const verbs = [...(plain.match(ENGLISH_VERB) ?? []), ...(plain.match(CHINESE_VERB) ?? [])];
  const actions = new Set(verbs.flatMap((verb) => ACTION_BY_VERB.get(stem(verb)) ?? []));
  if (QUESTION.test(plain)) actions.add('read');
  if (ANALYSIS.test(plain)) actions.add('analyze');
  return actions;
}

export interface SkillActions {
  offered: ReadonlySet<Action>;
  /** Named in its "not for" text. */
  ruledOut: ReadonlySet<Action>;
}

/** These give the user information. People use their verbs loosely, so one can stand for another. */
const INFORMING: readonly Action[] = ['read', 'analyze', 'create'];

export function actionsOfSkill(
  idWords: readonly string[],
  { claims, disclaimers }: { claims: string; disclaimers: readonly string[] },
  examples: readonly string[],
): SkillActions {
  // An id has one verb: in `query_order_status`, "order" is a noun.
  const named = idWords.map((word) => ACTION_BY_VERB.get(stem(word))).find(Boolean);
  const described = [...actionsIn(claims)];
  // After its first verb, a description often mentions what other skills do.
  const own = named ? [named, ...described.slice(0, 1)] : described;
  const offered = new Set([...own, ...examples.flatMap((example) => [...actionsIn(example)])]);
  const denied = [...actionsIn(disclaimers.join('\n'))];
  return {
    offered,
    ruledOut: new Set(denied.filter((action) => !offered.has(action) && !INFORMING.includes(action))),
  };
}

/** Whether the request asks for something else than the skill does. False if either is unknown. */
export function actionsDiffer(request: ReadonlySet<Action>, { offered, ruledOut }: SkillActions): boolean {
  const asked = [...request];
  if (offered.size === 0) return asked.some((action) => ruledOut.has(action));
  return asked.length > 0 && !asked.some((action) => [...offered].some((own) => serves(own, action)));
}

/** Whether the request's first verb names the skill's main action. Later verbs often only give background. */
export function mainActionsAgree([asked]: ReadonlySet<Action>, { offered: [main] }: SkillActions): boolean {
  return asked !== undefined && asked === main;
}

function serves(offered: Action, asked: Action): boolean {
  if (asked === 'read' || asked === 'analyze') return INFORMING.includes(offered);
  // "Make a booking", "create a payment".
  if (asked === 'create')
    return ['create', 'add', 'buy', 'pay', 'refund', 'translate', 'send'].includes(offered);
  return offered === asked || (asked === 'add' && offered === 'create');
}
