/** What follows one of these, to the end of its sentence, is what the skill is not for. */
const OPENS_DISCLAIMER = new RegExp(
  [
    String.raw`\b(?:not|never|isn['’]t)\s+(?:(?:intended|meant|designed|suitable|suited|appropriate|responsible|to\s+be\s+used|used)\s+(?:for|to|when|with|on|if)|for)\b`,
    String.raw`\b(?<!\b(?:who|that|which|they) )(?:(?:do|does|should|must|will|can)\s*not|(?:do|does|wo|ca|should)n['’]?t|never)\s+(?:be\s+)?(?:used?|call|invoke|trigger|handles?|covers?|supports?|apply)\b`,
    String.raw`\b(?:when\s+not\s+to\s+use|avoid\s+(?:using|for|when)|unsuitable\s+for)\b`,
    String.raw`\b(?<=^|[,;(]\s?|\bbut\s)(?:(?:it|this\s+(?:skill|tool))\s+)?(?:does\s+not|doesn['’]t|cannot|can['’]t)\b`,
    '不适用|不适合|不负责|不用于|不可用于|不能用于|不要用|不要使用|请勿|勿用于|不支持|不处理|不適用|不適合|不負責|不用於',
  ].join('|'),
  'i',
);

/** These name the excluded thing first, or send the reader elsewhere, so their whole clause goes. */
const CLOSES_DISCLAIMER =
  /\b(?:(?:is|are)\s+(?:not\s+(?:supported|handled|covered)|out\s+of\s+scope)|(?:use|see|call)(?:\s+\S+){1,7}\s+(?:instead(?!\s+of)|for\s+(?:that|those)\.?$))|请改用|不在.{0,12}范围/i;

const BLOCK_START = new RegExp(
  [
    String.raw`\n(?=[ \t]*(?:\n|[-*•#]|\d+[.)、]))`,
    // Descriptions get wrapped, so any other line break counts only where the text does not run on.
    String.raw`\n(?<=^#.*\n)`,
    String.raw`\n(?<!(?:[,，、:：]|\b(?:or|and|for))\n)(?=[\p{Lu}\p{sc=Han}])`,
  ].join('|'),
  'mu',
);
const SENTENCE_START = new RegExp(
  [
    String.raw`(?<=[。！？])`,
    String.raw`(?<=[.!?])(?<!\b(?:e\.g|i\.e|vs)\.)(?!(?<=\betc\.)\s+\p{Ll})(?:\s+|(?=\p{sc=Han}))`,
    String.raw`(?<=[;；，])(?=\s?(?:[仅只]?适?用于|use (?:it|this) (?:for|when|to)\b))`,
  ].join('|'),
  'u',
);
const HEADING = /^#+\s/;
const LIST_ITEM = /^(?:[-*•]\s|\d+[.)、])/;

/** Takes the "not for …" sentences out of a description or a Markdown guide. */
export function splitDisclaimers(text: string): { claims: string; disclaims: boolean } {
  const claims: string[] = [];
  let disclaims = false;
  let inside: 'section' | 'list' | undefined;
  for (const block of text
    .replaceAll('\r', '')
    .split(BLOCK_START)
    .map((each) => each.trim())) {
    if (HEADING.test(block) || (inside === 'list' && block && !LIST_ITEM.test(block))) inside = undefined;
    for (const sentence of inside ? [] : block.split(SENTENCE_START)) {
      const cut = disclaimerStart(sentence.trim());
      claims.push(sentence.trim().slice(0, cut));
      if (cut === undefined) continue;
      disclaims = true;
      if (HEADING.test(block)) inside = 'section';
      else if (/[:：]\*{0,2}$/.test(sentence)) inside = 'list';
    }
  }
  return { claims: disclaims ? claims.join('\n') : text, disclaims };
}

function disclaimerStart(sentence: string): number | undefined {
  const opening = OPENS_DISCLAIMER.exec(sentence);
  if (opening) {
    // "For refunds, do not use this skill": nothing follows, so the subject came first.
    const rest = sentence.slice(opening.index + opening[0].length);
    return /^\s*(?:it|this(?: skill| tool)?|于?[本此该]技能)?[.。!！]$/i.test(rest) ? 0 : opening.index;
  }
  const closing = CLOSES_DISCLAIMER.exec(sentence);
  if (!closing) return undefined;
  return Math.max(sentence.lastIndexOf(';', closing.index), sentence.lastIndexOf('；', closing.index)) + 1;
}
