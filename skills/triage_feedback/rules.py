"""Triage by cue words. A sentence gets a category only if its cues agree and none is negated."""

import re


def cues(english: str, chinese: str) -> "re.Pattern[str]":
    # English cues are whole words. Chinese has no word breaks.
    return re.compile(rf"(?<![a-z])(?:{english})(?![a-z])|{chinese}", re.IGNORECASE)


# Words with an everyday second meaning, such as "leak", "price" and "lost", are cues only in a phrase.
CATEGORIES = {
    "security": cues(
        r"(was|got|been|were) (hacked|breached)|(data|password|credential)s? (leak|breach)\w*|phishing"
        r"|(data|password|credential)s? (was |were |got )?(leaked|stolen|exposed)|vulnerabilit(y|ies)"
        r"|unauthori[sz]ed (access|login)|security (hole|flaw|issue|breach)",
        "(数据|信息|密码|隐私)被?(泄露|泄漏)|被盗|安全漏洞",
    ),
    "billing": cues(
        r"overcharged|double.charged|charged (me|us|my card|twice)|refund(s|ed)?|invoices?|bill(ed|ing)"
        r"|too expensive|overpriced",
        "扣费|扣款|退款|账单|发票|乱收费|太贵",
    ),
    "bug": cues(
        r"crash(es|ed|ing)?(?! course)|bugs?(?! me)|buggy|errors?|broken|fail(s|ed)|freezes|froze|data loss"
        r"|stopped working|(not|isn't) working|memory leaks?"
        r"|(can'?t|cannot|unable to|won'?t|doesn'?t|does not) "
        r"(work|load|open|start|save|sync|log ?in|sign in|send|upload)",
        "崩溃|闪退|报错|打不开|不能用|白屏|黑屏|卡死|没反应|数据丢失|内存泄[漏露]|无法(登录|打开|保存|使用)|登录不了",
    ),
    "performance": cues(
        r"slow(er|ly)?|lag(s|gy|ging)?|sluggish|takes (forever|ages|too long)|time[sd] out",
        "[很太好]慢|卡顿|[很太]卡|耗电|超时",
    ),
    "feature_request": cues(
        r"(please|could you|can you) (add|allow|support)|(would|'d) (like|love) (an?|to see)|feature request"
        r"|i wish (it|there|you|i could)|would be (nice|great|helpful) (to|if)",
        "(希望|建议|能否|能不能)能?(增加|添加|支持|加)",
    ),
    "usability": cues(
        r"confusing|(hard|difficult) to (use|find|read|navigate|understand)|unclear|can'?t find|cluttered",
        "难用|不好用|找不到|看不懂|太复杂|不方便",
    ),
    "praise": cues(
        "love[ds]?|great|excellent|awesome|amazing|perfect|fantastic", "好用|喜欢|很棒|不错|满意|很好"
    ),
}
# The earlier category wins where cues overlap, as in "would love a" and "love".
ANY_CUE = re.compile(
    "|".join(f"(?P<{name}>{pattern.pattern})" for name, pattern in CATEGORIES.items()), re.IGNORECASE
)
PROBLEMS = {"security", "billing", "bug", "performance"}
# "No errors at all" reports no fault.
ABSENT = cues(
    r"(no|without|zero)( more| any)? (crash|bug|error|lag)\w*",
    "(没有|不再|从不|不会)(崩溃|闪退|报错|卡顿|延迟)",
)
# These can reverse a cue or put it in the past.
DOUBT = cues(
    r"not?|never|\w{2,6}n't|cannot|hardly|used to|fix(ed|ing)|(re)?solved", "不|没|修复了|解决了|以前"
)
CONTRAST = cues("but|however|although|except|until|if|now|another|again", "但|可是|如果")
SEVERE = cues(
    r"crash\w*|data loss|twice|double.charged|urgent|outage|(can'?t|cannot|unable to) (log|sign) ?in",
    "崩溃|闪退|丢失|重复扣|紧急|严重|无法登录|登录不了",
)


def classify(sentence: str) -> tuple[str, str]:
    """Returns the category and the priority."""
    text = ABSENT.sub("", sentence.replace("’", "'"))
    found = {str(match.lastgroup) for match in ANY_CUE.finditer(text)}
    rest = ANY_CUE.sub(" ", text)
    is_problem = bool(found & PROBLEMS)
    if not found or DOUBT.search(rest) or (found == {"praise"} and CONTRAST.search(rest)):
        return "other", "medium" if is_problem else "low"
    category = next(iter(found)) if len(found) == 1 else "other"
    if not is_problem:
        return category, "low"
    return category, "high" if "security" in found or SEVERE.search(text) else "medium"
