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

// Polite phrasing, which says nothing about the task.
const courtesy = `
  able appreciate assist assistance give hello help hey hi interested kindly know like need ok okay please
  possible provide regarding sure tell thank thanks want wish wonder wondering`;

export const STOP_WORDS: ReadonlySet<string> = new Set(`${english} ${courtesy}`.trim().split(/\s+/));

/** Chinese function words and polite phrases. Text is split at them, so that no bigram spans one. */
export const HAN_STOP_WORDS =
  /能不能|可不可以|有没有|是不是|请问|帮我|帮忙|麻烦|谢谢|你好|您好|我们|你们|他们|我想|想要|希望|需要|可以|能否|是否|一下|一些|一个|这个|那个|这些|那些|什么|怎么|如何|以及|并且|然后|还有|或者|但是|因为|所以|如果|关于|进行|[我你您他她它的了吗呢吧啊呀是和与及或这那把也都很]/u;

/** Chinese prepositions, auxiliaries and the like. They are part of many words, so they count in bigrams only. */
export const HAN_FUNCTION_CHARACTERS = '在有个对为到从给让用上下中来去就还要会能想请再最更不一些么之以于其所';

/** Words that any skill might use. IDF discounts them in a large catalog, but a small one needs this list. */
export const GENERIC_WORDS = `
  add analyze based best build calculate change check create current data detail fetch find generate get good
  information input list look make name new number output read request result retrieve return run search service set
  show skill specific text time today tool type update use user value way work write
  查询 获取 生成 创建 分析 计算 信息 数据 用户 根据 提供 返回 使用 结果 时间 今天`;

/**
 * A small thesaurus of everyday topics, one per line, so that "will it rain" finds a weather skill and
 * "天气" finds an English one. Names for the topic come before the colon, and related words after it.
 * Model-written from general knowledge.
 */
export const TOPICS = `
weather forecast 天气 气象: rain snow sunny cloudy storm temperature humidity wind umbrella climate 下雨 下雪 气温 温度 湿度
news headline 新闻 资讯: breaking happening journalism newspaper press latest update 头条 时事
finance financial 金融 财务: stock investment investor dividend portfolio earnings revenue bond fund trading equity crypto 股票 投资 基金
stock equity ticker 股票 股价: shares dividend etf earnings
crypto cryptocurrency blockchain 加密货币 区块链: bitcoin ethereum btc eth nft token coin wallet defi 比特币
currency forex 货币 汇率: dollar euro yen yuan pound usd eur gbp jpy cny rupee exchange 美元 欧元 人民币
bank banking 银行: balance deposit withdraw savings checking 余额 存款 转账
loan mortgage lending 贷款: borrow repayment debt lender 房贷 还款
pay payment 支付 付款: transaction invoice bill checkout debit 账单 发票
price cost pricing 价格 费用: cheap expensive affordable budget fee fare 多少钱
discount coupon promo voucher 折扣 优惠: deal sale bargain
shop shopping buy purchase ecommerce 购物 购买: product store retailer cart brand laptop headphones shoes furniture appliance 商品
order 订单: purchase 下单
delivery shipping shipment 配送 物流 快递: parcel package courier carrier tracking 包裹 发货
refund reimbursement 退款: chargeback 退货
travel trip vacation holiday journey tourism 旅行 旅游: hotel flight itinerary destination sightseeing tourist attraction tour visit resort 行程 景点
hotel accommodation lodging 酒店 住宿: motel hostel resort room stay inn 宾馆
flight airline 航班 机票: fly plane airport airfare 飞机
train rail railway 火车: subway metro 高铁 地铁
taxi cab ride 打车 出租车: driver
car vehicle automobile automotive 汽车 车辆: sedan suv truck dealership driving
map navigation 地图 导航: directions route coordinates latitude longitude distance nearby satellite 路线
book reserve reservation booking 预订 预约: appointment ticket
restaurant dining eatery 餐厅: dinner lunch cuisine cafe eat table menu 饭店
food meal 食物 美食: eat dish breakfast lunch dinner snack pizza burger salad dessert
recipe cooking cook 菜谱 烹饪: ingredient bake dish kitchen meal vegan vegetarian
drink beverage 饮料: coffee tea juice wine beer cocktail 咖啡
diet nutrition 饮食 营养: calorie protein vitamin carbs meal
fitness workout exercise 健身 锻炼: gym yoga muscle cardio running
health medical healthcare 健康 医疗: doctor symptom disease patient hospital medicine drug treatment clinical therapy 医生 症状
doctor physician 医生: dentist clinic
house housing property estate apartment 房产 房屋: home rent condo bedroom realtor lease mortgage 租房
job career employment 职位 求职: resume hiring interview salary vacancy employer recruiter position internship 招聘
resume cv 简历:
law legal 法律: lawyer attorney court statute regulation legislation contract lawsuit rights 律师 合同
education learn learning study 教育 学习: course lesson teach tutor student school university curriculum exam 课程
course class lesson 课程: tutorial lecture certification
research academic scholarly scientific 研究 学术: paper journal citation literature publication thesis 论文
book novel ebook 书籍 图书: author reading fiction chapter 小说
language 语言: english spanish french german chinese japanese italian korean grammar vocabulary pronunciation
translate translation translator 翻译: spanish french german chinese japanese italian korean
summary summarize summarise 总结 摘要: overview recap digest condense tldr
write writing 写作: essay draft rewrite paraphrase proofread blog article
document file 文档 文件: pdf docx
spreadsheet excel csv 表格: xlsx worksheet
presentation slides 幻灯片: powerpoint pptx deck
chart graph diagram plot visualization visualize 图表: histogram flowchart
image photo picture 图片 照片 图像: photograph jpg png crop illustration portrait
art artwork 艺术: painting museum artist gallery sculpture drawing
video 视频: youtube clip footage
movie film cinema 电影: actor director theater comedy thriller watch
television tv 电视: series episode streaming
music song 音乐 歌曲: playlist album singer band lyrics track jazz rock pop melody guitar piano 歌手
audio sound 音频: voice speech podcast recording 语音
game gaming 游戏: player puzzle chess console multiplayer
sport 体育: football soccer basketball baseball tennis hockey cricket league tournament 比赛
event 活动: concert festival theater exhibition 演出
environment environmental 环境: pollution emission carbon sustainability climate 污染
animal pet 动物 宠物: dog cat bird wildlife
fashion clothing clothes outfit apparel 服装 时尚: wear dress shirt jacket shoes jeans
email mail 邮件: inbox gmail 邮箱
message sms 消息 短信: chat notify notification
calendar schedule agenda 日历 日程: meeting appointment
reminder remind alarm 提醒 闹钟: wake timer
task todo 任务 待办: checklist
meeting 会议: minutes attendee
website webpage web site 网站 网页: url link domain http https www html
marketing advertising ad 营销 广告: campaign seo promotion audience brand 推广
social 社交: twitter tweet instagram facebook tiktok linkedin reddit follower hashtag
code programming software 代码 编程: python javascript java github repository bug debug developer script
database sql 数据库: postgres mysql
security cybersecurity 安全: vulnerability hack breach malware phishing password 漏洞
company business enterprise corporation firm 公司 企业: startup
customer client 客户 顾客:
review feedback rating 评价 评论 反馈: opinion complaint
sentiment emotion 情感 情绪: positive negative mood
math mathematics calculate calculation calculator compute 计算 数学: equation formula sum multiply divide algebra integral
history historical 历史: ancient century war
search find lookup look 搜索 查找 查询: discover browse locate
get retrieve fetch obtain 获取:
create generate generator make build 创建 生成: produce design
delete remove erase 删除:
update modify change edit 修改 更新: adjust
convert conversion transform 转换:
recommend recommendation suggest suggestion 推荐 建议: advice
analyze analyse analysis analyzer 分析:
verify validate 验证 校验:
predict prediction predictor 预测 预估: forecast estimate
monitor monitoring track tracker tracking 监控 监测 跟踪 追踪:
assess assessment evaluate evaluation evaluator 评估:
optimize optimise optimization optimizer improve 优化 改进 改善: enhance
plan planner planning 规划 计划:
compare comparison 比较 对比: versus
detect detection detector identify 检测 识别:
manage management manager 管理:
configure configuration setting 配置 设置:
extract extraction extractor 提取: parse
classify classification categorize category 分类:
cancel cancellation 取消:
send 发送:
export download 导出 下载:
import upload 导入 上传:
report 报告 报表:
status 状态: progress 进度
inventory 库存: warehouse 仓库
employee staff personnel 员工: payroll
risk 风险:
market 市场:
trend 趋势:
performance 性能 绩效:
quality 质量:
energy 能源: electricity solar
network 网络: router bandwidth
device equipment 设备: sensor
insurance 保险: premium
tax 税务: vat
`;
