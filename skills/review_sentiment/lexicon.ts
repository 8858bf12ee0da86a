const POSITIVE = {
  english:
    "good|great|excellent|amazing|awesome|fantastic|wonderful|perfect(?:ly)?|love[ds]?|lovely|(?<=\\b(?:i|we|really|not|don['’]?t|didn['’]?t) )like|liked|best|delight(?:ed|ful)|outstanding|flawless(?:ly)?|terrific|incredible|affordable|happy|pleased|satisfied|recommend(?:ed)?|(?:fast|quick)(?= (?:delivery|shipping|service|response|reply))|(?<=\\b(?:arrived|delivered|shipped) )(?:fast|quickly)|easy|reliable|comfortable|friendly|helpful|beautiful|nice|worth|sturdy|enjoy(?:ed)?|impress(?:ed|ive)|delicious|smooth|superb|brilliant|(?<=\\b(?:works?|worked|working|fits?) (?:very |really )?)well|well.made|thanks?(?! to| for nothing)",
  chinese:
    '不错|给力|精致|清晰|周到|靠谱|超值|物美价廉|好用|满意|喜欢|推荐|优秀|完美|漂亮|舒服|划算|方便|流畅|耐用|实惠|值得|惊喜|感谢|棒|赞|好(?![贵慢差难烂卡丑坑失])|(?<=(?:物流|发货|快递|速度|配送)[^，。]{0,3})快',
};
const NEGATIVE = {
  english:
    'bad(?:ly)?|terrible|awful|horrible|worst|worse|poor(?:ly)?|hate[ds]?|broken?|slow(?:ly)?|late|useless|disappoint(?:ed|ing|ment)|defective|damaged|rude|crash(?:e[ds]|ing)?|fail(?:ed|s)?|waste|overpriced|flimsy|noisy|dirty|annoying|confusing|unhappy|uncomfortable|unusable|problems?|errors?|bugs?|buggy|refund|stopped working|fell apart|garbage|junk|trash|rubbish|scam|sucks?|died|faulty|regret(?:ted)?|disgusting|frustrat(?:ed|ing)|unreliable|unhelpful|unacceptable|dissatisfied|angry|leak(?:s|ed|ing)|never again',
  chinese:
    '恶劣|劣质|敷衍|骗人|假货|故障|投诉|退款|难看|难受|坑|失望|糟糕|垃圾|难用|难吃|后悔|退货|破损|崩溃|闪退|卡顿|问题|浪费|差|坏|慢|贵|烂',
};

/** Words that look like cues and are none, matched first so that they are passed over. */
const NEUTRAL = [
  '快递|好像|好多|好几|好久|你好|只好|差不多|差点|出差|贵公司',
  '特别|别人|别的|别提|个别|区别|分别|级别|不过|不仅|不但|不得不|不愧|不少|不管|不论|没想到',
  // A wish or an expectation is not a verdict.
  '\\b(?:(?:would|could|should) (?:be|have been)|supposed to be|expected|hoped|hoping|wish(?:ed)?|used to)\\b[^,;.!?]{0,60}?(?=[,;.!?]|\\bbut\\b|$)',
  '(?:本以为|希望|要是)[^，。；！？但]{0,30}',
  'good luck|at best|best avoided|great deal of|爱好|刚好|正好',
  "as well|not only|no doubt|can(?:not|['’]?t)(?= recommend[a-z ]{0,30} enough)",
].join('|');
const NEGATION = {
  english:
    "not|no|never|hardly|without|cannot|(?:do|does|did|is|was|are|were|wo|would|could|ca|has|have)n['’]?t",
  chinese: '不|没|别',
};
const CONTRAST = { english: 'but|however|yet', chinese: '但是|可是|然而|但' };

function group(name: string, { english, chinese }: { english: string; chinese: string }): string {
  return `(?<${name}>\\b(?:${english})\\b|${chinese})`;
}

export const CUES = new RegExp(
  [
    NEUTRAL,
    group('positive', POSITIVE),
    group('negative', NEGATIVE),
    group('negation', NEGATION),
    group('contrast', CONTRAST),
    '(?<pause>[,;，；])',
  ].join('|'),
  'gi',
);
