// The gateway's English sentences in Chinese. The first that matches is taken, and a `{phrase}` is translated in turn.

export const PHRASES = {
  // Repairs
  "{n} more, not listed: {phrase}": "另有 {n} 处未列出：{phrase}",
  "a number was sent as text": "数字被写成了文本",
  "a number was sent for text": "需要文本，却传入了数字",
  "a boolean was sent as text": "布尔值被写成了文本",
  "null was sent as text": "null 被写成了文本",
  "JSON was sent as text": "JSON 被写成了文本",
  "one value was sent for a list": "需要列表，却传入了单个值",
  "the choice is spelled this way": "该选项应这样拼写",
  "the date was written another way": "日期的写法不同",
  "separators were removed": "已去除分隔符",
  "full-width characters or outer spaces were removed": "已去除全角字符或首尾空格",
  "a whole number is written without a decimal point": "整数不带小数点",
  "the operator declared it as an alias": "运维人员已将其声明为别名",
  "the default was filled in": "已填入默认值",
  "null for an optional argument means that it is left out": "可选参数为 null，视为未提供",
  "empty text for an optional argument means that it is left out": "可选参数为空文本，视为未提供",
  "this word for an optional argument means that it is left out": "可选参数取这个词，视为未提供",
  "it is none of the choices, and the operator has such a value left out": "它不在可选值之中，已按配置略去",
  "{name} corrected it.": "{name} 已更正此值。",

  // What is wrong with an argument
  "`{field}` is required.": "缺少必填参数 `{field}`。",
  "`{field}` must be an object.": "`{field}` 必须是对象。",
  "`{field}` cannot be sent: {why}.": "`{field}` 无法发送：{why}。",
  "`{field}` cannot be {value}.": "`{field}` 不能是 {value}。",
  "`{field}` has more than {n} digits.": "`{field}` 超过了 {n} 位数字。",
  "`{field}` fits none of the forms that it may take.": "`{field}` 不符合任何一种允许的形式。",
  "`{field}` fits more than one of its forms, and must fit exactly one.": "`{field}` 符合多种形式，但只能符合一种。",
  "`{field}` is {value}, which may mean {readings}. Have the user confirm it.":
    "`{field}` 的值 {value} 可能指 {readings}，需请用户确认。",
  "`{field}` is {value}, which is not in the calendar.": "`{field}` 的值 {value} 在日历上不存在。",
  "`{field}` and `{other}` are the same argument, and were given different values.":
    "`{field}` 与 `{other}` 是同一个参数，却传入了不同的值。",
  "`{field}`: {phrase}.": "`{field}`：{phrase}。",
  "There is no argument `{field}`. The nearest real one is `{near}`.": "没有参数 `{field}`，最接近的是 `{near}`。",
  "There is no argument `{field}`.": "没有参数 `{field}`。",
  "The arguments do not fit the tool's schema.": "参数不符合该工具的 schema。",
  "The same write has succeeded before.": "相同的写操作之前已经成功。",
  "It is not the id of a recent call of this tool with these arguments.": "它不是近期以相同参数调用此工具的调用 ID。",
  '"{value}" in `{field}` has no known origin. It first appeared in {phrase}.':
    "`{field}` 中的“{value}”来源不明，最早出现于 {phrase}。",
  '"{value}" in `{field}` has no known origin.': "`{field}` 中的“{value}”来源不明。",
  "A value in `{field}` is from a sensitive field in {phrase}.": "`{field}` 中有一个值来自 {phrase}里的敏感字段。",
  "A value in `{field}` may be sensitive, and there is too much to check.":
    "`{field}` 中可能含有敏感值，但内容太多，无法核对。",
  "the free text of {phrase}": "{phrase} 的自由文本",
  "a result of {tool}": "{tool} 的结果",
  "`{field}` in a result of {tool}": "{tool} 的结果中的 `{field}`",

  // What is wrong with a plan
  "The plan is faulty: {phrase}.": "计划有误：{phrase}。",
  "a plan has from 1 to {most} steps (`limits.steps`), and this has {n}":
    "计划应有 1 至 {most} 个步骤（`limits.steps`），实有 {n} 个",
  "these steps wait for each other: {steps}": "这些步骤相互等待：{steps}",
  "two steps have the id `{id}`": "有两个步骤的 ID 都是 `{id}`",
  "there is no step `{id}`; the nearest is `{near}`": "没有步骤 `{id}`，最接近的是 `{near}`",
  "there is no step `{id}`": "没有步骤 `{id}`",

  // The limits of a schema
  "the value is less than the minimum of {n}": "该值小于下限 {n}",
  "the value is greater than the maximum of {n}": "该值大于上限 {n}",
  "the value is less than or equal to the minimum of {n}": "该值必须大于 {n}",
  "the value is greater than or equal to the maximum of {n}": "该值必须小于 {n}",
  "the value is not a multiple of {n}": "该值不是 {n} 的倍数",
  "the value is shorter than {n} {unit}": "该值少于 {n} 个字符",
  "the value is longer than {n} {unit}": "该值超过 {n} 个字符",
  "the value has less than {n} {unit}": "该值少于 {n} 项",
  "the value has more than {n} {unit}": "该值超过 {n} 项",
  "the value has non-unique elements": "该值含有重复项",
  "the value does not match {pattern}": "该值不符合 {pattern}",

  // Routing
  "{tool} ranks first.": "{tool} 排名第一。",
  "No tool is relevant enough to the request.": "没有与请求足够相关的工具。",
  "The model chose {tool}, which cannot take its {fields}.": "模型选择了 {tool}，但它不接受 {fields}。",
  "The model chose {tool}.": "模型选择了 {tool}。",
  "The next candidate, {tool}, takes those arguments.": "下一个候选工具 {tool} 接受这些参数。",
  "The user agreed.": "用户已同意。",
  "The user did not agree.": "用户未同意。",

  // Refused requests
  "the live version cannot be its own shadow": "线上版本不能作为自己的影子版本",
  "this version is live already; end the other one's rollout with a rollback": "此版本已在线上，请先回滚另一个版本",
  "the stage `users` needs their names": "请填写指定用户",
  "{errors} of its latest {n} calls failed": "最近 {n} 次调用中有 {errors} 次失败",
  "There is no agent or person `{name}`.": "没有名为 `{name}` 的智能体或人员。",
};
