//! What a CEL expression names, read from its syntax tree.

use cel::common::ast::{EntryExpr, Expr, IdedExpr, LiteralValue, operators};

#[derive(Debug, Default)]
pub(crate) struct Mentions {
    /// The variables that no comprehension binds.
    pub(crate) variables: Vec<String>,
    pub(crate) members: Vec<Member>,
    /// Each `'name'` in `'name' in caller.roles`.
    pub(crate) roles: Vec<String>,
}

/// `variable.name`, or `variable['name']`.
#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) variable: String,
    pub(crate) name: String,
    /// Whether it is only asked if it exists.
    pub(crate) is_test: bool,
}

impl Mentions {
    pub(crate) fn of(expression: &IdedExpr) -> Self {
        let mut mentions = Self::default();
        mentions.visit(expression, &[]);
        mentions
    }

    fn visit(&mut self, node: &IdedExpr, bound: &[&str]) {
        let inner: Vec<&IdedExpr> = match &node.expr {
            Expr::Ident(name) => return self.variables.extend((!bound.contains(&name.as_str())).then(|| name.clone())),
            Expr::Select(select) => {
                self.note(&select.operand, &select.field, select.test, bound);
                vec![&select.operand]
            }
            Expr::Call(call) => {
                match (call.func_name.as_str(), &call.args[..]) {
                    (operators::INDEX, [owner, key]) => {
                        text(key).into_iter().for_each(|name| self.note(owner, name, false, bound))
                    }
                    (operators::IN, [item, owner]) if is_roles(owner) => {
                        self.roles.extend(text(item).map(str::to_owned))
                    }
                    (operators::IN, [key, owner]) => {
                        text(key).into_iter().for_each(|name| self.note(owner, name, true, bound))
                    }
                    _ => {}
                }
                call.target.as_deref().into_iter().chain(&call.args).collect()
            }
            Expr::Comprehension(each) => {
                let bound =
                    [bound, &[&each.iter_var, &each.accu_var, each.iter_var2.as_deref().unwrap_or_default()]].concat();
                [&each.loop_cond, &each.loop_step, &each.result].into_iter().for_each(|part| self.visit(part, &bound));
                vec![&each.iter_range, &each.accu_init]
            }
            Expr::List(list) => list.elements.iter().collect(),
            Expr::Map(map) => {
                let pairs = map
                    .entries
                    .iter()
                    .filter_map(|entry| if let EntryExpr::MapEntry(pair) = &entry.expr { Some(pair) } else { None });
                pairs.flat_map(|pair| [&pair.key, &pair.value]).collect()
            }
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
        };
        inner.into_iter().for_each(|node| self.visit(node, bound));
    }

    fn note(&mut self, owner: &IdedExpr, name: &str, is_test: bool, bound: &[&str]) {
        if let Expr::Ident(variable) = &owner.expr
            && !bound.contains(&variable.as_str())
        {
            self.members.push(Member { variable: variable.clone(), name: name.to_owned(), is_test });
        }
    }
}

fn text(node: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &node.expr { Some(text.inner()) } else { None }
}

fn is_roles(node: &IdedExpr) -> bool {
    let Expr::Select(select) = &node.expr else { return false };
    select.field == "roles" && matches!(&select.operand.expr, Expr::Ident(name) if name == "caller")
}
