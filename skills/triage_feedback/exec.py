"""Rule-based triage: the first category whose cues appear in a sentence wins."""

import re
from collections import Counter
from typing import TypedDict


class Item(TypedDict):
    text: str
    category: str
    priority: str


def cues(english: str, chinese: str) -> "re.Pattern[str]":
    # English cues match from the start of a word, so "crash" covers "crashes". Chinese has no word breaks.
    return re.compile(rf"(?<![a-z])(?:{english})|{chinese}", re.IGNORECASE)


# In order of precedence, each with its usual priority.
CATEGORIES = [
    (
        "security",
        "high",
        cues(
            r"hack(s|ed|ers?|ing)?\b|leak|breach|phish|vulnerab|stolen|unauthori[sz]ed|privacy",
            "泄露|泄漏|被盗|漏洞|隐私",
        ),
    ),
    (
        "billing",
        "medium",
        cues(
            r"charged|refund|invoice|bill(ed|ing)?\b|payment|pric(e|ing)|subscription",
            "扣费|扣款|退款|账单|发票|支付|付款|收费|价格",
        ),
    ),
    (
        "bug",
        "medium",
        cues(
            r"crash|bug|error|broke|fail|freez|froze|stuck|wrong|lost|missing|disappear|not work"
            r"|(can'?t|cannot|unable to|won'?t|doesn'?t|does not) "
            r"(work|load|open|start|save|sync|log|sign|send|upload)",
            "崩溃|闪退|报错|错误|失败|无法|打不开|不能用|不了|白屏|黑屏|卡死|丢失|异常|没反应",
        ),
    ),
    (
        "performance",
        "medium",
        cues(
            "slow|lag|sluggish|takes (forever|ages|too long)|battery|time(s|d) out",
            "慢|卡顿|很卡|太卡|延迟|耗电|发热|超时",
        ),
    ),
    (
        "feature_request",
        "low",
        cues(
            r"add\b|wish|would (be|like|love)|could you|please (let|allow|support|make)|suggest|need an?\b",
            "希望|建议|能否|能不能|增加|添加|要是|加个",
        ),
    ),
    (
        "usability",
        "low",
        cues(
            "confus|hard to|difficult|unclear|too (small|many)|can'?t find|clutter|ugly",
            "难用|不好用|找不到|看不懂|复杂|不方便|太小|太多",
        ),
    ),
    (
        "praise",
        "low",
        cues(
            "love|great|excellent|awesome|amazing|thank|perfect|helpful|fantastic",
            "好用|喜欢|很棒|不错|赞|满意|感谢|很好",
        ),
    ),
]
NEGATED = cues(r"not\b|never|\w{2,6}n't", "不喜欢|不满意|不是|不太")
# "No errors at all" reports no fault.
ABSENT = cues(
    r"(no|without|zero)( more| any)? (crash|bug|error|lag)\w*",
    "(没有|不再|从不|不会)(崩溃|闪退|报错|卡顿|延迟)",
)
SEVERE = cues(
    r"crash|data loss|lost (all|my)|twice|urgent|asap|outage|every time"
    r"|(can'?t|cannot|unable to) (log|sign|pay)",
    "崩溃|闪退|丢失|重复扣|紧急|严重|每次|无法登录|登录不了|无法支付",
)
SENTENCE_END = re.compile(r"(?<=[。！？；])|(?<=[.!?;])\s|\n")
LIST_MARKER = re.compile(r"^(?:[-*•]\s*|\d+[.)](?:\s+|$)|\d+、)")
PRIORITIES = ["high", "medium", "low"]


def run(text: str) -> dict[str, list[Item]]:
    sentences = (LIST_MARKER.sub("", part.strip()) for part in SENTENCE_END.split(text))
    items = [triage(sentence) for sentence in dict.fromkeys(sentences) if re.search(r"\w", sentence)]
    return {"items": sorted(items, key=lambda item: PRIORITIES.index(item["priority"]))}


def summarize(output: dict[str, list[Item]]) -> str:
    items = output["items"]
    counts = ", ".join(
        f"{count} {name}" for name, count in Counter(item["category"] for item in items).items()
    )
    first = "".join(
        f"\n- {item['priority']}, {item['category']}: {item['text'][:120]}" for item in items[:10]
    )
    return f"{len(items)} items ({counts or 'none'}), most urgent first:{first}"


def triage(sentence: str) -> Item:
    plain = ABSENT.sub("", sentence.replace("’", "'"))
    matches = ((category, priority) for category, priority, pattern in CATEGORIES if pattern.search(plain))
    category, priority = next(matches, ("other", "low"))
    if category == "praise" and NEGATED.search(plain):
        category = "other"
    if priority == "medium" and SEVERE.search(plain):
        priority = "high"
    return {"text": sentence, "category": category, "priority": priority}
