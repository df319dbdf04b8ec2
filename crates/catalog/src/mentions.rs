//! What a CEL expression names, read from its syntax tree.

use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};

/// In a path, this stands for each item of what comes before it.
pub(crate) const EVERY_ITEM: &str = "*";

#[derive(Debug, Default)]
pub(crate) struct Mentions {
    /// The variables that no comprehension binds.
    pub(crate) variables: Vec<String>,
    pub(crate) members: Vec<Member>,
    /// Each variable with the members that are taken from it in a row, such as `lookups.order.total`.
    pub(crate) paths: Vec<Vec<String>>,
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

    /// Notes what `node` names. `bound` are the variables of the comprehensions around it.
    fn visit(&mut self, node: &IdedExpr, bound: &[&str]) {
        let before = self.paths.len();
        self.visit_parts(node, bound);
        if let Some(path) = path_of(node, bound) {
            // Its parts have only noted the beginnings of this path.
            self.paths.truncate(before);
            self.paths.push(path);
        }
    }

    fn visit_parts(&mut self, node: &IdedExpr, bound: &[&str]) {
        match &node.expr {
            Expr::Ident(name) => {
                if !bound.contains(&name.as_str()) {
                    self.variables.push(name.clone());
                }
            }
            Expr::Select(select) => {
                self.note(&select.operand, &select.field, select.test, bound);
                self.visit(&select.operand, bound);
            }
            Expr::Call(call) => {
                self.note_operator(call, bound);
                for operand in call.target.as_deref().into_iter().chain(&call.args) {
                    self.visit(operand, bound);
                }
            }
            Expr::Comprehension(each) => {
                let own = [each.iter_var.as_str(), &each.accu_var, each.iter_var2.as_deref().unwrap_or_default()];
                let bound_inside = [bound, &own].concat();
                for part in [&each.loop_cond, &each.loop_step, &each.result] {
                    self.visit(part, &bound_inside);
                }
                self.visit(&each.iter_range, bound);
                self.narrow_to_items(each, bound);
                self.visit(&each.accu_init, bound);
            }
            Expr::List(list) => {
                for element in &list.elements {
                    self.visit(element, bound);
                }
            }
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(pair) = &entry.expr {
                        self.visit(&pair.key, bound);
                        self.visit(&pair.value, bound);
                    }
                }
            }
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
    }

    /// If `each` goes through a whole lookup, replaces that path, which is the last, by those that it uses in the items.
    fn narrow_to_items(&mut self, each: &ComprehensionExpr, bound: &[&str]) {
        let Some(list) = path_of(&each.iter_range, bound).filter(|path| path.len() == 2 && path[0] == "lookups") else {
            return;
        };
        let of_body = Self::of(&each.loop_step).paths;
        let within_item = of_body.iter().filter(|path| path[0] == each.iter_var).map(|path| &path[1..]);
        let narrowed: Vec<_> = within_item.map(|rest| [&list[..], &[EVERY_ITEM.to_owned()], rest].concat()).collect();
        if !narrowed.is_empty() {
            self.paths.pop();
            self.paths.extend(narrowed);
        }
    }

    /// Notes the name in `owner['name']` or `'name' in owner`.
    fn note_operator(&mut self, call: &CallExpr, bound: &[&str]) {
        match (call.func_name.as_str(), &call.args[..]) {
            (operators::INDEX, [owner, key]) if let Some(name) = text(key) => self.note(owner, name, false, bound),
            (operators::IN, [key, owner]) if let Some(name) = text(key) => {
                if is_roles(owner) {
                    self.roles.push(name.to_owned());
                } else {
                    self.note(owner, name, true, bound);
                }
            }
            _ => {}
        }
    }

    fn note(&mut self, owner: &IdedExpr, name: &str, is_test: bool, bound: &[&str]) {
        if let Expr::Ident(variable) = &owner.expr
            && !bound.contains(&variable.as_str())
        {
            self.members.push(Member { variable: variable.clone(), name: name.to_owned(), is_test });
        }
    }
}

/// The variable and the members that `node` is made of, if it is nothing more.
fn path_of(node: &IdedExpr, bound: &[&str]) -> Option<Vec<String>> {
    let (owner, name) = match &node.expr {
        Expr::Ident(name) => return (!bound.contains(&name.as_str())).then(|| vec![name.clone()]),
        Expr::Select(select) => (&*select.operand, select.field.as_str()),
        Expr::Call(call) if call.func_name == operators::INDEX => (call.args.first()?, text(call.args.get(1)?)?),
        _ => return None,
    };
    let mut path = path_of(owner, bound)?;
    path.push(name.to_owned());
    Some(path)
}

fn text(node: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &node.expr { Some(text.inner()) } else { None }
}

fn is_roles(node: &IdedExpr) -> bool {
    let Expr::Select(select) = &node.expr else { return false };
    select.field == "roles" && matches!(&select.operand.expr, Expr::Ident(name) if name == "caller")
}
