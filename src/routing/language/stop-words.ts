const english = `
  a about above after again against all almost along already also although always am among an and another any
  anybody anyone anything anyway are around as at be because been before being below besides between both but by
  can cannot could d did didn do does doesn doing don done down during each either else etc even ever every
  everything few for from further had has have having he her here hers herself him himself his how however i if
  in into is isn it its itself just let ll m many may maybe me might mine more most much must my myself neither
  no nor not of off on once one only onto or other others otherwise our ours ourselves out over own per perhaps
  quite rather re really s same shall she should since so some somebody someone something such t than that the
  their theirs them themselves then there therefore these they this those though through thus to too toward
  towards under until up upon us ve very via was we were what whatever when whenever where whereas wherever
  whether which while who whom whose why will with within without won would yes yet you your yours yourself`;

// How people ask, as opposed to what they ask for.
const courtesy = `
  able appreciate assist assistance give hello help hey hi interested kindly know like need ok okay please
  possible provide regarding sure tell thank thanks want wish wonder wondering`;

export const STOP_WORDS: ReadonlySet<string> = new Set(`${english} ${courtesy}`.trim().split(/\s+/));

/** Chinese function words and courtesies. Text is cut at them, so that no pair of characters spans one. */
export const HAN_STOP_WORDS =
  /能不能|可不可以|有没有|是不是|请问|帮我|帮忙|麻烦|谢谢|你好|您好|我们|你们|他们|我想|想要|希望|需要|可以|能否|是否|一下|一些|一个|这个|那个|这些|那些|什么|怎么|如何|以及|并且|然后|还有|或者|但是|因为|所以|如果|关于|进行|[我你您他她它的了吗呢吧啊呀是和与及或这那把也都很]/u;

/** Words that any skill might use. A large catalog shows that by itself; a small one has to be told. */
export const GENERIC_WORDS = `
  add analyze based best build calculate change check create current data detail fetch find generate get good
  information input list look make name new number output read request result retrieve return run search service set
  show skill specific text time today tool type update use user value way work write
  查询 获取 生成 创建 分析 计算 信息 数据 用户 根据 提供 返回 使用 结果 时间 今天`;
