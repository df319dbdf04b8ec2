// The inbox in Chinese, by its English text.

export const zhApprovals = {
  // The list
  View: "视图",
  "My turn": "待我处理",
  All: "全部",
  "Search these calls": "搜索这些调用",
  "Nothing is waiting for you": "没有待你处理的事项",
  "No further calls": "没有更多调用",
  "First page": "第一页",
  "Next page": "下一页",

  // A card
  "What this tool does": "此工具的用途",
  "Changed since the agent asked": "智能体发起后的改动",
  "Escalated to {role}": "已升级至 {role}",
  "It cannot be approved now": "目前无法批准",
  "This call has changed. Read it again.": "此调用已发生变化，请重新阅读。",
  "Waiting for you to decide.": "正在等待你处理。",
  "{person} corrected the arguments": "{person} 修改了参数",
  "lapsed, since the call has changed": "因调用已变化而失效",
  "by a grant": "依据预授权",
  "in {channel}": "通过 {channel}",
  "passed on by {agent}": "由 {agent} 转达",

  // Several at once
  "Select this call": "选择此调用",
  "Select all": "全选",
  "{n} selected": "已选 {n} 项",
  "Approve…": "批准…",
  "Reject…": "驳回…",
  "Approve these calls ({n})": "批准这 {n} 个调用",
  "Reject these calls ({n})": "驳回这 {n} 个调用",
  "Has values to check": "含有需核对的值",
  "Left out, since you cannot do this with them now: {n}": "另有 {n} 项目前无法这样处理，已略过。",
  "A call whose card has a reason keeps that one.": "卡片上已填写的理由优先。",
  Done: "完成",

  // Corrections
  "Correct…": "修改…",
  "Correct and approve": "修改并批准",
  "An empty field takes its argument away. Earlier approvals lapse, and the agent is told.":
    "留空即移除该参数。先前的批准将失效，智能体会得知改动。",
  "Nothing has been changed.": "尚未做任何修改。",

  // Grants
  Grants: "预授权",
  "Grant…": "预授权…",
  "Approve, and grant calls like it": "批准，并预授权同类调用",
  "Later calls of {tool} by {asker} will be approved in your name.":
    "此后 {asker} 对 {tool} 的调用将以你的名义自动批准。",
  "For how long": "有效期",
  "Only in this session": "仅限本次会话",
  "Only with the same value of": "仅限以下参数取值相同时",
  "An argument that is not ticked may have any value.": "未勾选的参数可以取任意值。",
  "not given": "未提供",
  "Approve and grant": "批准并预授权",
  "Given by": "授权人",
  Any: "不限",
  Revoke: "撤销",
  Revoked: "已撤销",
  "Already ended, or not yours to revoke": "已失效，或你无权撤销",
  "No grant is in force": "没有生效中的预授权",
  "A grant approves later calls of one kind, for a time.": "预授权会在一段时间内自动批准同类调用。",
};
