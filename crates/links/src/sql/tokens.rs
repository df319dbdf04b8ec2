//! Cuts a statement into tokens, and finds its brackets and operands. That is all the SQL that the gateway reads.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::statement::Dialect;

/// Some neighbouring tokens, by their positions.
pub(super) type Span = Range<usize>;

/// The words that stand between operands, and so name no column or function.
const KEYWORDS: [&str; 21] = [
    "and",
    "between",
    "by",
    "distinct",
    "else",
    "from",
    "having",
    "in",
    "is",
    "like",
    "not",
    "on",
    "or",
    "returning",
    "select",
    "set",
    "then",
    "values",
    "when",
    "where",
    "case",
];

/// The operators that bind more tightly than a comparison, and so lie within one of its operands.
const JOINERS: [&str; 11] = [".", "||", "+", "-", "*", "/", "%", "::", "->", "->>", "collate"];

pub(super) struct Token {
    /// The white space and comments before it.
    pub(super) gap: String,
    pub(super) text: String,
    pub(super) kind: Kind,
    lowered: String,
    /// The `(` or `CASE` that it lies within.
    pub(super) parent: Option<usize>,
    /// The other end of the bracket that it opens or closes.
    pub(super) partner: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// A string or a quoted name.
    Quoted,
    Placeholder,
    Symbol,
}

/// One statement, without its `;`.
pub(super) struct Tokens(pub(super) Vec<Token>);

impl Token {
    fn new(gap: &str, text: &str, kind: Kind) -> Self {
        let lowered = text.to_lowercase();
        Self { gap: gap.to_owned(), text: text.to_owned(), kind, lowered, parent: None, partner: None }
    }
}

impl Tokens {
    pub(super) fn read(written: &str, dialect: Dialect) -> Result<Self, String> {
        let pattern = pattern(dialect).ok_or("statements cannot be read")?;
        let mut tokens = Vec::new();
        let mut at = 0;
        let mut gap_start = 0;
        let mut semicolon = None;
        while let Some(found) = pattern.captures_at(written, at) {
            let start = found.get_match().start();
            at = found.get_match().end();
            if let Some(tag) = found.name("dollar") {
                at += written[at..].find(tag.as_str()).ok_or("a dollar quote is left open")? + tag.len();
            }
            let text = &written[start..at];
            let is = |group| found.name(group).is_some();
            let kind = match text {
                ";" => {
                    semicolon.get_or_insert(start);
                    continue;
                }
                _ if is("comment") => continue,
                _ if semicolon.is_some() => {
                    return Err("`statement` must be one statement; put several in a procedure".into());
                }
                _ if is("native") => return Err(format!("write a parameter as `:name`, and not as `{text}`")),
                _ if is("placeholder") => Kind::Placeholder,
                _ if is("word") => Kind::Word,
                _ if is("symbol") => Kind::Symbol,
                _ => Kind::Quoted,
            };
            tokens.push(Token::new(&written[gap_start..start], text, kind));
            gap_start = at;
        }
        // An empty token keeps the last comments, since MySQL runs what some comments hold.
        tokens.push(Token::new(&written[gap_start..semicolon.unwrap_or(written.len())], "", Kind::Symbol));
        let mut tokens = Self(tokens);
        tokens.pair_brackets();
        Ok(tokens)
    }

    fn pair_brackets(&mut self) {
        let mut open: Vec<usize> = Vec::new();
        for at in 0..self.0.len() {
            let closes = match open.last().map(|opener| self.word(*opener)) {
                Some("(") => self.word(at) == ")",
                // A column may be called `end` too. The keyword comes straight after an operand.
                Some(_) => self.word(at) == "end" && self.term_start(at - 1).is_some(),
                None => false,
            };
            if closes && let Some(opener) = open.pop() {
                self.0[opener].partner = Some(at);
                self.0[at].partner = Some(opener);
            }
            self.0[at].parent = open.last().copied();
            if matches!(self.word(at), "(" | "case") {
                open.push(at);
            }
        }
    }

    /// The token at `at` in lower case. Past the end it is empty.
    pub(super) fn word(&self, at: usize) -> &str {
        self.0.get(at).map_or("", |token| &token.lowered)
    }

    pub(super) fn word_before(&self, at: usize) -> &str {
        at.checked_sub(1).map_or("", |before| self.word(before))
    }

    pub(super) fn text(&self, span: Span) -> String {
        self.0[span].iter().map(|token| token.text.as_str()).collect()
    }

    /// The nearest of `words` before `at` that lies within the same bracket.
    pub(super) fn nearest_before(&self, at: usize, words: &[&str]) -> Option<usize> {
        let parent = self.0[at].parent;
        (0..at).rev().find(|other| self.0[*other].parent == parent && words.contains(&self.word(*other)))
    }

    /// What the commas separate in the bracket that opens at `open`.
    pub(super) fn items(&self, open: usize) -> Vec<Span> {
        if self.word(open) != "(" {
            return Vec::new();
        }
        let Some(close) = self.partner(open) else { return Vec::new() };
        let commas = (open..close).filter(|at| self.word(*at) == "," && self.0[*at].parent == Some(open));
        let borders: Vec<usize> = [open].into_iter().chain(commas).chain([close]).collect();
        borders.windows(2).map(|pair| pair[0] + 1..pair[1]).collect()
    }

    pub(super) fn is_subquery(&self, open: usize) -> bool {
        matches!(self.word(open + 1), "select" | "with" | "values" | "table")
    }

    /// Whether an operand may begin at `at`, judged by what comes before it.
    pub(super) fn begins_operand(&self, at: usize) -> bool {
        let before = self.word_before(at);
        matches!(before, "(" | ",") || KEYWORDS.contains(&before)
    }

    /// The operand whose last token comes just before `end`.
    pub(super) fn operand_before(&self, end: usize) -> Option<Span> {
        Some(self.widened(self.term_start(end.checked_sub(1)?)?..end))
    }

    pub(super) fn operand_at(&self, start: usize) -> Option<Span> {
        Some(self.widened(start..self.term_end(start)?))
    }

    /// The whole operand that `span` is a part of, such as `'%' || :name` for `:name`.
    pub(super) fn widened(&self, mut span: Span) -> Span {
        while JOINERS.contains(&self.word_before(span.start))
            && let Some(start) = span.start.checked_sub(2).and_then(|last| self.term_start(last))
        {
            span.start = start;
        }
        while JOINERS.contains(&self.word(span.end))
            && let Some(end) = self.term_end(span.end + 1)
        {
            span.end = end;
        }
        span
    }

    /// Where the name, value, call or bracket begins whose last token is at `last`.
    pub(super) fn term_start(&self, last: usize) -> Option<usize> {
        match self.partner(last).filter(|open| *open < last) {
            Some(open) if open > 0 && self.is_call(open - 1) => Some(open - 1),
            Some(open) => Some(open),
            None if self.is_atom(last) => Some(last),
            None => None,
        }
    }

    fn term_end(&self, start: usize) -> Option<usize> {
        let open = if self.is_call(start) { start + 1 } else { start };
        match self.partner(open).filter(|close| *close > open) {
            Some(close) => Some(close + 1),
            None if self.is_atom(start) => Some(start + 1),
            None => None,
        }
    }

    fn partner(&self, at: usize) -> Option<usize> {
        self.0.get(at)?.partner
    }

    fn is_call(&self, at: usize) -> bool {
        self.word(at + 1) == "(" && self.is_atom(at) && self.0[at].kind == Kind::Word
    }

    fn is_atom(&self, at: usize) -> bool {
        self.0.get(at).is_some_and(|token| token.kind != Kind::Symbol) && !KEYWORDS.contains(&self.word(at))
    }
}

/// Matches the next token. Dialects differ in their comments, their quotes and their own placeholders.
fn pattern(dialect: Dialect) -> Option<&'static Regex> {
    fn with(line_comment: &str, own: &str) -> Option<Regex> {
        let comment = format!(r"(?<comment>{line_comment}|/\*.*?\*/)");
        let placeholder = r"(?<placeholder>\B:[^\W\d]\w*)";
        let symbol = r"(?<symbol>::|:=|<=>|->>|->|=>|[<>!=]=|<>|<<|>>|@>|<@|#>>?|\|\||\S)";
        Regex::new(&format!(r"(?s){comment}|{own}|{placeholder}|(?<word>\w[\w$]*)|{symbol}")).ok()
    }
    static POSTGRES: LazyLock<Option<Regex>> = LazyLock::new(|| {
        with(
            r"--[^\n]*",
            r#"[eE]'(?:[^'\\]|\\.|'')*'|(?:'[^']*')+|(?:"[^"]*")+|(?<dollar>\$(?:[^\W\d]\w*)?\$)|(?<native>\$\d+)"#,
        )
    });
    static MYSQL: LazyLock<Option<Regex>> = LazyLock::new(|| {
        with(r"--(?:[ \t\r][^\n]*|\n)|#[^\n]*", r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|(?<native>\?)"#)
    });
    static SQLITE: LazyLock<Option<Regex>> =
        LazyLock::new(|| with(r"--[^\n]*", r#"(?:'[^']*')+|(?:"[^"]*")+|`[^`]*`|\[[^\]]*\]|(?<native>\?|[@$]\w+)"#));
    match dialect {
        Dialect::Postgres => POSTGRES.as_ref(),
        Dialect::MySql => MYSQL.as_ref(),
        Dialect::Sqlite => SQLITE.as_ref(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Dialect::{MySql, Postgres, Sqlite};

    #[test]
    fn a_placeholder_counts_only_outside_quotes_and_comments() {
        let cases = [
            (Postgres, "SELECT :a::text, b[1:c]", vec![":a"]),
            (Postgres, "SELECT 'it''s :a', \":b\", :c", vec![":c"]),
            (Postgres, r"SELECT E'\' :a', '\', :b", vec![":b"]),
            (Postgres, "SELECT $x$ :a $$ :b $x$, :c", vec![":c"]),
            (Postgres, "SELECT /* :a */ :b -- :c", vec![":b"]),
            (MySql, r"SELECT '\' :a', `:b`, :c # :d", vec![":c"]),
            (MySql, "SELECT 1 --:a", vec![":a"]),
            (Sqlite, "SELECT [:a], :名; -- :b", vec![":名"]),
        ];
        for (dialect, written, expected) in cases {
            let tokens = Tokens::read(written, dialect).unwrap();
            let placeholders = tokens.0.iter().filter(|token| token.kind == Kind::Placeholder);
            let found: Vec<&str> = placeholders.map(|token| token.text.as_str()).collect();
            assert_eq!(found, expected, "{written}");
        }
    }

    #[test]
    fn a_second_statement_or_a_placeholder_of_the_driver_is_refused() {
        let cases = [
            (Postgres, "SELECT 1; SELECT 2", "one statement"),
            (Postgres, "SELECT $1", "not as `$1`"),
            (Postgres, "SELECT $$ a", "left open"),
            (MySql, "SELECT ?", "not as `?`"),
            (Sqlite, "SELECT @a", "not as `@a`"),
        ];
        for (dialect, written, expected) in cases {
            let why = Tokens::read(written, dialect).err().unwrap();
            assert!(why.contains(expected), "{written}: {why}");
        }
    }

    #[test]
    fn an_operand_ends_where_a_comparison_or_a_keyword_begins() {
        let cases = [
            ("t.a + 1 > 2", "t.a+1"),
            ("'%' || lower(a, b) LIKE c", "'%'||lower(a,b)"),
            ("CASE WHEN a THEN end END = 1", "CASEWHENaTHENendEND"),
            ("(a, (b)) AND c", "(a,(b))"),
        ];
        for (written, expected) in cases {
            let tokens = Tokens::read(written, Sqlite).unwrap();
            assert_eq!(tokens.text(tokens.operand_at(0).unwrap()), expected);
        }
    }
}
