//! Finds the `:name` placeholders of a statement, outside its strings and comments, and writes them as its driver does.

use std::sync::LazyLock;

use regex::Regex;

const READING: [&str; 6] = ["select", "values", "table", "with", "show", "explain"];
const CHANGING: [&str; 5] = ["insert", "update", "delete", "replace", "merge"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Postgres,
    MySql,
    Sqlite,
}

#[derive(Default)]
pub(super) struct Statement {
    pub(super) written: String,
    /// With the driver's placeholders, and no `;`.
    pub(super) text: String,
    /// The argument for each placeholder.
    pub(super) names: Vec<String>,
    /// Where in `text` each placeholder begins.
    pub(super) places: Vec<usize>,
    /// Whether it looks like a read. That only sets its default level; the database does the enforcing.
    pub(super) reads: bool,
    /// Its first word, in lower case.
    pub(super) verb: String,
}

impl Statement {
    pub(super) fn parse(written: &str, dialect: Dialect) -> Result<Self, String> {
        let tokens = dialect.tokens().ok_or("statements cannot be read")?;
        let mut statement = Self { written: written.trim().to_owned(), ..Self::default() };
        let (mut at, mut has_ended, mut words, mut numbered) = (0, false, Vec::new(), Vec::new());
        while let Some(token) = tokens.captures_at(written, at) {
            let mut end = token.get_match().end();
            if let Some(tag) = token.name("dollar") {
                end += written[end..].find(tag.as_str()).ok_or("a dollar quote is left open")? + tag.len();
            }
            match token.name("name").map(|name| name.as_str()) {
                _ if &token[0] == ";" => has_ended = true,
                _ if has_ended && token.name("comment").is_some() => {}
                _ if has_ended => {
                    return Err("`statement` must be one statement; put several in a procedure".to_owned());
                }
                _ if token.name("native").is_some() => {
                    return Err(format!("write a parameter as `:name`, and not as `{}`", &token[0]));
                }
                Some(name) => {
                    // PostgreSQL can tell no type from `IS NULL`, so there the value goes as text, under a number of its own.
                    let (test, count) = (token.name("test").map_or("", |test| test.as_str()), numbered.len());
                    let key = (name, test.is_empty());
                    let index = numbered
                        .iter()
                        .position(|known| *known == key && dialect == Dialect::Postgres)
                        .unwrap_or(count);
                    numbered.extend((index == count).then_some(key));
                    let placeholder = match dialect {
                        Dialect::Postgres => format!("${}{}", index + 1, if test.is_empty() { "" } else { "::text" }),
                        _ => "?".to_owned(),
                    };
                    statement.text.push_str(&written[at..token.get_match().start()]);
                    statement.places.push(statement.text.len());
                    statement.text.extend([&placeholder, test]);
                }
                None => statement.text.push_str(&written[at..end]),
            }
            // `replace(` and `insert(` are functions, and `FOR UPDATE` takes a lock, which a read-only transaction cannot.
            words
                .extend(token.name("word").map(|word| (word.as_str().to_lowercase(), written[end..].starts_with('('))));
            at = end;
        }
        statement.verb = words.first().ok_or("`statement` is empty")?.0.clone();
        let changes = words.iter().any(|(word, is_call)| !is_call && CHANGING.contains(&word.as_str()));
        statement.reads = READING.contains(&statement.verb.as_str()) && !changes;
        statement.names = numbered.into_iter().map(|(name, _)| name.to_owned()).collect();
        Ok(statement)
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

    fn tokens(self) -> Option<&'static Regex> {
        fn tokens(line_comment: &str, own: &str) -> Option<Regex> {
            let placeholder = r"\B:(?<name>[^\W\d]\w*)(?<test>\s+(?i:is\s+(?:not\s+)?null)\b)?";
            Regex::new(&format!(
                r"(?s)(?<comment>{line_comment}|/\*.*?\*/)|{own}|::|{placeholder}|(?<word>\w[\w$]*)|\S"
            ))
            .ok()
        }
        static POSTGRES: LazyLock<Option<Regex>> = LazyLock::new(|| {
            tokens(
                r"--[^\n]*",
                r#"[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|(?<dollar>\$(?:[^\W\d]\w*)?\$)|(?<native>\$\d+)"#,
            )
        });
        static MYSQL: LazyLock<Option<Regex>> = LazyLock::new(|| {
            tokens(r"--(?:[ \t\r][^\n]*|\n)|#[^\n]*", r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|(?<native>\?)"#)
        });
        static SQLITE: LazyLock<Option<Regex>> =
            LazyLock::new(|| tokens(r"--[^\n]*", r#"'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|(?<native>\?|[@$]\w+)"#));
        match self {
            Self::Postgres => POSTGRES.as_ref(),
            Self::MySql => MYSQL.as_ref(),
            Self::Sqlite => SQLITE.as_ref(),
        }
    }
}
