/** What follows one of these, to the end of its sentence, is what the skill is not for. */
const OPENS_DISCLAIMER = new RegExp(
  [
    String.raw`\b(?:not|never|isn['’]t)\s+(?:(?:intended|meant|designed|suitable|suited|appropriate|responsible|to\s+be\s+used|used)\s+(?:for|to|when|with|on|if)|for(?!-))\b`,
    String.raw`\b(?:(?:do|does|should|must|will|can)\s*not|(?:do|does|wo|ca|should)n['’]?t|never)\s+(?:be\s+)?(?:used?|call|invoke|trigger|handles?|covers?|supports?|apply)\b`,
    String.raw`\b(?:when\s+not\s+to\s+use|avoid\s+(?:using|for|when)|unsuitable\s+for)\b`,
    String.raw`(?<=^|[,;(]\s?|\bbut\s)(?:(?:it|this\s+(?:skill|tool))\s+)?(?:does\s+not|doesn['’]t|cannot|can['’]t)\b`,
    '不适用|不适合|不负责|不用于|不可用于|不能用于|不要用|不要使用|请勿|勿用于|不支持|不处理|不適用|不適合|不負責|不用於',
  ].join('|'),
  'i',
);

/** These name the excluded thing first, or send the reader elsewhere, so their whole clause goes. */
const CLOSES_DISCLAIMER =
  /\b(?:(?:is|are)\s+(?:not\s+(?:supported|handled|covered)|out\s+of\s+scope)|(?:use|see|call)\s+\S+(?:\s+\S+){0,6}\s+(?:instead(?!\s+of)|for\s+(?:that|those)\W*$))|请改用|不在.{0,12}范围/i;

// A line break ends a sentence only where the next line starts afresh, because descriptions get wrapped.
const SENTENCE_END =
  /(?<=[.!?])(?<!\b(?:e\.g|i\.e|vs)\.)[ \t]+|(?<=[。！？])|(?<=[.!?\n]|^#.*)\n|(?<![,，、]|\b(?:or|and|for))\n(?=[ \t]*[-*#\d\p{Lu}\p{sc=Han}])/mu;
const HEADING = /^#+\s/;
const LIST_ITEM = /^(?:[-*•]|\d+[.)、])/;

/** Takes the "not for …" sentences out of a description or a Markdown guide. */
export function splitDisclaimers(text: string): { claims: string; disclaims: boolean } {
  if (!OPENS_DISCLAIMER.test(text.replace(/\. +/g, ';')) && !CLOSES_DISCLAIMER.test(text))
    return { claims: text, disclaims: false };
  const claims: string[] = [];
  let disclaims = false;
  let inside: 'section' | 'list' | undefined;
  for (const sentence of text.replaceAll('\r', '').split(SENTENCE_END)) {
    const trimmed = sentence.trim();
    if (!trimmed) continue;
    if (HEADING.test(trimmed) || (inside === 'list' && !LIST_ITEM.test(trimmed))) inside = undefined;
    if (inside) continue;
    const cut = disclaimerStart(trimmed);
    claims.push(trimmed.slice(0, cut));
    if (cut === undefined) continue;
    disclaims = true;
    if (HEADING.test(trimmed)) inside = 'section';
    else if (/[:：]\**$/.test(trimmed)) inside = 'list';
  }
  return { claims: claims.join('\n'), disclaims };
}

function disclaimerStart(sentence: string): number | undefined {
  const opening = OPENS_DISCLAIMER.exec(sentence);
  if (opening) {
    // "For refunds, do not use this skill": nothing follows, so the subject came first.
    const rest = sentence.slice(opening.index + opening[0].length);
    return /^\s*(?:it|this(?: skill| tool)?|于?[本此该]技能)?[.。!！]$/i.test(rest) ? 0 : opening.index;
  }
  const closing = CLOSES_DISCLAIMER.exec(sentence);
  return closing ? sentence.slice(0, closing.index).search(/[^;；]*$/) : undefined;
}
