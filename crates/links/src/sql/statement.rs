//! A statement as the operator wrote it, and its `:name` placeholders.

use super::roles::Role;
use super::tokens::{Kind, Tokens};

const READING: [&str; 6] = ["select", "values", "table", "with", "show", "explain"];
const CHANGING: [&str; 5] = ["insert", "update", "delete", "replace", "merge"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Postgres,
    MySql,
    Sqlite,
}

pub(super) struct Statement {
    pub(super) written: String,
    pub(super) dialect: Dialect,
    pub(super) tokens: Tokens,
    pub(super) placeholders: Vec<Placeholder>,
    /// Whether it looks like a read. That only sets its default level; the database does the enforcing.
    pub(super) reads: bool,
    /// Its first word, in lower case.
    pub(super) verb: String,
}

pub(super) struct Placeholder {
    pub(super) name: String,
    /// Which token it is.
    pub(super) at: usize,
    pub(super) role: Role,
    /// What is done with its text, which is what a list is unless the database has a type for it.
    pub(super) role_of_text: Role,
}

impl Statement {
    pub(super) fn parse(written: &str, dialect: Dialect) -> Result<Self, String> {
        let tokens = Tokens::read(written, dialect)?;
        let of_kind = |kind| (0..tokens.0.len()).filter(|at| tokens.0[*at].kind == kind).collect::<Vec<_>>();
        let words = of_kind(Kind::Word);
        let verb = tokens.word(*words.first().ok_or("`statement` is empty")?).to_owned();
        // `replace(` and `insert(` are functions, and `FOR UPDATE` takes a lock, which a read-only transaction cannot.
        let is_call = |at: usize| tokens.word(at + 1) == "(" && tokens.0[at + 1].gap.is_empty();
        let changes = words.iter().any(|at| CHANGING.contains(&tokens.word(*at)) && !is_call(*at));
        let reads = READING.contains(&verb.as_str()) && !changes;
        let placeholder = |at: usize| Placeholder {
            name: tokens.0[at].text[1..].to_owned(),
            at,
            role: Role::of(&tokens, at),
            role_of_text: Role::of_text(&tokens, at),
        };
        let placeholders = of_kind(Kind::Placeholder).into_iter().map(placeholder).collect();
        Ok(Self { written: written.trim().to_owned(), dialect, tokens, placeholders, reads, verb })
    }

    /// The name of each placeholder, once for each time that it occurs.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.placeholders.iter().map(|placeholder| placeholder.name.as_str())
    }

    pub(super) fn uses_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Placeholder> {
        self.placeholders.iter().filter(move |placeholder| placeholder.name == name)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.names().any(|known| known == name)
    }

    /// Whether it only reads or changes rows, unlike a procedure or a change of the schema, which may commit by itself.
    pub(super) fn is_about_rows(&self) -> bool {
        READING.iter().chain(&CHANGING).any(|verb| *verb == self.verb)
    }
}

impl Dialect {
    /// A table's or a column's name, quoted.
    pub(super) fn quote(self, name: &str) -> String {
        let mark = if self == Self::MySql { "`" } else { "\"" };
        format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_reads_unless_any_part_of_it_changes_or_locks_rows() {
        let cases = [
            ("SELECT replace(a, 'x', 'y') FROM t", true),
            ("/* delete */ (SELECT 'update')", true),
            ("WITH a AS (SELECT 1) SELECT * FROM a", true),
            ("WITH a AS (DELETE FROM t RETURNING id) SELECT * FROM a", false),
            ("SELECT * FROM t FOR UPDATE", false),
            ("CALL tidy()", false),
        ];
        for (written, reads) in cases {
            assert_eq!(Statement::parse(written, Dialect::Postgres).unwrap().reads, reads, "{written}");
        }
    }
}
