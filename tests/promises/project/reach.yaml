version: 1
listen: 127.0.0.1:0

# A century, so that nothing in the store expires.
approval: { expiry: 36500d }
retention: { reads: 36500d, writes: 36500d }

agents:
  bot: { roles: [worker], may: [name_users] }
people:
  lead: { roles: [operations] }
roles:
  worker: { allow: ["*"] }
  operations: { approve: ["*"], admin: true }

budgets:
  coupons: { per: [agent], period: session, limit: 2, tools: [shop__give_coupon] }
