//! What a statement does with a placeholder, which decides the form in which a list or a time must be bound.

use super::tokens::{Span, Tokens};

/// The comparisons by order or equality that are one token.
const ORDERINGS: [&str; 9] = ["=", "==", "<>", "!=", "<", "<=", ">", ">=", "<=>"];

/// The operators that compare text with a pattern.
const MATCHES: [&str; 6] = ["like", "ilike", "glob", "regexp", "rlike", "match"];

/// The functions that compare their arguments as text.
const COMPARING: [&str; 7] = ["field", "find_in_set", "instr", "locate", "position", "regexp_like", "strcmp"];

/// The functions that hand an argument on, so that it meets whatever their result does.
const PASSING: [&str; 17] = [
    "all", "any", "coalesce", "concat", "greatest", "if", "ifnull", "iif", "least", "lower", "max", "min", "nullif",
    "row", "some", "trim", "upper",
];

/// The functions that make other text of an argument, which is then no list either.
const REWRITING: [&str; 20] = [
    "btrim",
    "cast",
    "concat_ws",
    "convert",
    "format",
    "lcase",
    "left",
    "ltrim",
    "printf",
    "quote",
    "regexp_replace",
    "replace",
    "right",
    "rtrim",
    "split_part",
    "substr",
    "substring",
    "substring_index",
    "translate",
    "ucase",
];

/// The words that begin a clause.
const CLAUSES: [&str; 9] = ["by", "from", "having", "on", "returning", "select", "set", "update", "where"];

pub(super) enum Role {
    /// `:name IS NULL`, or `IS NOT NULL`.
    NullTest,
    /// A whole item of `IN (…)`.
    Member {
        /// The list's `(`.
        open: usize,
        operands: Vec<Span>,
    },
    /// It is compared with something else.
    Compared {
        /// All sides of the comparison, its own among them. There are none if they cannot be told, or have no order.
        operands: Vec<Span>,
        /// Whether it asks which is greater.
        is_ordered: bool,
    },
    /// It is written to this column of the statement's table.
    Stored(Column),
    /// It becomes a column of a `WITH` or of a subquery in `FROM`, so what is done with it there cannot be told.
    Selected,
    Other,
}

#[derive(Clone)]
pub(super) enum Column {
    /// As the statement writes it.
    Named(String),
    /// Counted from 0, for an `INSERT` that names no columns.
    At(usize),
}

impl Role {
    /// That of the value of the placeholder at `at`.
    pub(super) fn of(tokens: &Tokens, at: usize) -> Self {
        Self::beyond(&[], tokens, at)
    }

    /// That of its text, whatever is cut from that or replaced in it on the way.
    pub(super) fn of_text(tokens: &Tokens, at: usize) -> Self {
        Self::beyond(&REWRITING, tokens, at)
    }

    /// Works outwards from the placeholder at `at`, also through `functions`, until something compares or stores it.
    fn beyond(functions: &[&str], tokens: &Tokens, at: usize) -> Self {
        let mut span = at..at + 1;
        if is_null_test(tokens, span.end) {
            return Self::NullTest;
        }
        // Its place within a row, such as `(:day, :id)`.
        let mut place = None;
        loop {
            if matches!(tokens.word(span.end), "->" | "->>") {
                return Self::Other;
            }
            span = tokens.widened(span);
            if let Some(column) = assigned(tokens, &span, place) {
                return Self::Stored(column);
            }
            if is_compared(tokens, &span) {
                return compared(tokens, &span, place);
            }
            let Some(open) = tokens.0[span.start].parent else {
                return inserted(tokens, &span, place).map_or(Self::Other, Self::Stored);
            };
            let Some(close) = tokens.0[open].partner else { return Self::Other };
            let is_selected = matches!(tokens.word_before(span.start), "select" | "distinct" | "values");
            if tokens.is_subquery(open) && !is_selected {
                return Self::Other;
            }
            if tokens.word(open) == "(" && tokens.word_before(open) == "in" {
                return in_list(tokens, open, at, place);
            }
            if tokens.is_subquery(open) && matches!(tokens.word_before(open), "as" | "materialized" | "from" | "join") {
                return Self::Selected;
            }
            let items = tokens.items(open);
            let start = tokens.term_start(close).unwrap_or(open);
            match tokens.word(start) {
                "(" if items.len() > 1 => place = items.iter().position(|item| item.contains(&at)),
                "(" | "case" => {}
                "cast" if tokens.word_before(close).starts_with("json") => return Self::Other,
                function if PASSING.contains(&function) || functions.contains(&function) => {}
                function if COMPARING.contains(&function) => {
                    return Self::Compared { operands: Vec::new(), is_ordered: false };
                }
                _ => return Self::Other,
            }
            span = start..close + 1;
        }
    }

    pub(super) fn may_be_compared(&self) -> bool {
        matches!(self, Self::Compared { .. } | Self::Member { .. } | Self::Selected)
    }

    pub(super) fn operands(&self) -> &[Span] {
        match self {
            Self::Member { operands, .. } | Self::Compared { operands, .. } => operands,
            _ => &[],
        }
    }
}

/// Where `IN` or `NOT IN` stands before the list that opens at `open`.
pub(super) fn in_keywords(tokens: &Tokens, open: usize) -> Span {
    let is_negated = tokens.word_before(open - 1) == "not";
    open - 1 - usize::from(is_negated)..open
}

/// Whether the placeholder at `at` lies within `NOT IN (…)` or `NOT EXISTS (…)`, with no `coalesce` to stand in for it.
pub(super) fn is_excluding(tokens: &Tokens, at: usize) -> bool {
    let brackets = std::iter::successors(tokens.0[at].parent, |open| tokens.0[*open].parent);
    let mut unprovided = brackets.take_while(|open| !matches!(tokens.word_before(*open), "coalesce" | "ifnull"));
    unprovided.any(|open| matches!(tokens.word_before(open), "in" | "exists") && tokens.word_before(open - 1) == "not")
}

fn is_null_test(tokens: &Tokens, at: usize) -> bool {
    matches!([0, 1, 2].map(|ahead| tokens.word(at + ahead)), ["is", "null", _] | ["is", "not", "null"])
}

fn in_list(tokens: &Tokens, open: usize, at: usize, place: Option<usize>) -> Role {
    if tokens.is_subquery(open) {
        return Role::Compared { operands: Vec::new(), is_ordered: false };
    }
    let operands = sides(tokens, in_keywords(tokens, open).start, place).unwrap_or_default();
    let is_whole_item = tokens.items(open).contains(&(at..at + 1));
    if is_whole_item { Role::Member { open, operands } } else { Role::Compared { operands, is_ordered: false } }
}

fn is_compared(tokens: &Tokens, span: &Span) -> bool {
    let before = tokens.word_before(span.start);
    let after = tokens.word(span.end + usize::from(tokens.word(span.end) == "not"));
    let is_case = before == "case" || (before == "when" && after == "then");
    is_case || MATCHES.contains(&before) || MATCHES.contains(&after) || operator_of(tokens, span).is_some()
}

fn compared(tokens: &Tokens, span: &Span, place: Option<usize>) -> Role {
    let operator = operator_of(tokens, span);
    let words = operator.and_then(|at| operator_at(tokens, at)).unwrap_or_default();
    let is_ordered = matches!(tokens.word_before(words.end), "<" | "<=" | ">" | ">=" | "between");
    let operands = operator.and_then(|operator| sides(tokens, operator, place)).unwrap_or_default();
    // `:ids = '[]'` is meant as a comparison of JSON text.
    let is_json = |operand: &Span| ["'[", "'{"].iter().any(|start| tokens.word(operand.start).starts_with(start));
    if operands.iter().any(is_json) { Role::Other } else { Role::Compared { operands, is_ordered } }
}

/// Where the operator begins of the comparison by order or equality that has `span` as a side.
fn operator_of(tokens: &Tokens, span: &Span) -> Option<usize> {
    // An operator has up to four words, and the longest that ends before `span` is the whole one.
    let ends_before_span = |at: &usize| operator_at(tokens, *at).is_some_and(|operator| operator.end == span.start);
    (span.start.saturating_sub(4)..span.start)
        .find(ends_before_span)
        .or_else(|| between_of_upper_bound(tokens, span))
        .or_else(|| operator_at(tokens, span.end).map(|operator| operator.start))
}

/// Where `BETWEEN` or `NOT BETWEEN` begins, if `span` is its upper bound.
fn between_of_upper_bound(tokens: &Tokens, span: &Span) -> Option<usize> {
    if tokens.word_before(span.start) != "and" {
        return None;
    }
    let lower = tokens.operand_before(span.start - 1)?;
    if tokens.word_before(lower.start) != "between" {
        return None;
    }
    let between = lower.start - 1;
    Some(if tokens.word_before(between) == "not" { between - 1 } else { between })
}

fn operator_at(tokens: &Tokens, at: usize) -> Option<Span> {
    let length = match [0, 1, 2, 3].map(|ahead| tokens.word(at + ahead)) {
        _ if is_null_test(tokens, at) => return None,
        ["is", "not", "distinct", "from"] => 4,
        ["is", "distinct", "from", _] => 3,
        ["is", "not", ..] | ["not", "in" | "between", ..] => 2,
        ["is" | "in" | "between", ..] => 1,
        [symbol, ..] if ORDERINGS.contains(&symbol) => 1,
        _ => return None,
    };
    Some(at..at + length)
}

/// The sides of the comparison whose operator begins at `at`. If they are rows, it gives their items at `place`.
fn sides(tokens: &Tokens, at: usize, place: Option<usize>) -> Option<Vec<Span>> {
    let next = operator_at(tokens, at)?.end;
    let mut sides = vec![tokens.operand_before(at).filter(|left| tokens.begins_operand(left.start))?];
    match tokens.word_before(next) {
        "in" if tokens.is_subquery(next) || tokens.word(next) != "(" => return None,
        "in" => sides.extend(tokens.items(next)),
        "between" => {
            let lower = tokens.operand_at(next).filter(|lower| tokens.word(lower.end) == "and")?;
            let upper = tokens.operand_at(lower.end + 1)?;
            sides.extend([lower, upper]);
        }
        _ => sides.push(tokens.operand_at(next)?),
    }
    // A window function goes on after its bracket.
    if sides.iter().any(|side| matches!(tokens.word(side.end), "over" | "filter")) {
        return None;
    }
    let Some(place) = place else { return Some(sides) };
    if sides.iter().any(|row| tokens.is_subquery(row.start)) {
        return None;
    }
    sides.iter().map(|row| tokens.items(row.start).get(place).cloned()).collect()
}

/// The column in `SET column = span`.
fn assigned(tokens: &Tokens, span: &Span, place: Option<usize>) -> Option<Column> {
    let sign = span.start.checked_sub(1).filter(|sign| matches!(tokens.word(*sign), "=" | ":="))?;
    let is_in_set = matches!(tokens.word(tokens.nearest_before(sign, &CLAUSES)?), "set" | "update");
    // In `SET is_same = a = :b`, only the first sign assigns.
    let is_first_sign = tokens.word(tokens.nearest_before(sign, &["set", "update", ",", "="])?) != "=";
    if !is_in_set || !is_first_sign {
        return None;
    }
    let name = match tokens.0[sign - 1].partner {
        Some(open) => tokens.items(open).get(place.unwrap_or(0))?.clone(),
        None => sign - 1..sign,
    };
    Some(Column::Named(tokens.text(name)))
}

/// The column that `span` fills, if it is a row of `INSERT … VALUES` or an item of `INSERT … SELECT`.
fn inserted(tokens: &Tokens, span: &Span, place: Option<usize>) -> Option<Column> {
    let into = tokens.nearest_before(span.start, &["into"])?;
    let clause = tokens.nearest_before(span.start, &[CLAUSES.as_slice(), &["values"]].concat())?;
    let outermost = |word: &str, range: Span| {
        range.filter(|at| tokens.word(*at) == word && tokens.0[*at].parent.is_none()).collect::<Vec<_>>()
    };
    let place = match tokens.word(clause) {
        "values" => place.unwrap_or(0),
        "select" => outermost(",", clause..span.start).len(),
        _ => return None,
    };
    match outermost("(", into..clause).first() {
        Some(columns) => Some(Column::Named(tokens.text(tokens.items(*columns).get(place)?.clone()))),
        None => Some(Column::At(place)),
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::statement::{Dialect, Statement};

    use super::*;

    /// The role of the statement's last placeholder, in words.
    fn role(written: &str) -> String {
        let statement = Statement::parse(written, Dialect::Sqlite).unwrap();
        let role = &statement.placeholders.last().unwrap().role;
        let sides: Vec<String> = role.operands().iter().map(|side| statement.tokens.text(side.clone())).collect();
        match role {
            Role::NullTest => "null test".to_owned(),
            Role::Member { .. } => format!("member {}", sides.join(" ")),
            Role::Compared { is_ordered: true, .. } => format!("ordered {}", sides.join(" ")),
            Role::Compared { .. } => format!("compared {}", sides.join(" ")),
            Role::Stored(Column::Named(name)) => format!("stored in {name}"),
            Role::Stored(Column::At(place)) => format!("stored at {place}"),
            Role::Selected => "selected".to_owned(),
            Role::Other => "other".to_owned(),
        }
    }

    #[test]
    fn a_placeholder_has_the_role_of_what_is_around_it() {
        let cases = [
            ("SELECT 1 WHERE :x IS NOT NULL", "null test"),
            ("SELECT 1 WHERE a NOT IN (1, :x)", "member a 1 :x"),
            ("SELECT 1 WHERE a IS NOT DISTINCT FROM :x", "compared a :x"),
            ("SELECT 1 WHERE a = coalesce(:x, 0)", "compared a coalesce(:x,0)"),
            ("SELECT 1 WHERE :x < t.a", "ordered :x t.a"),
            ("SELECT 1 WHERE a NOT BETWEEN 1 AND :x", "ordered a 1 :x"),
            ("SELECT 1 WHERE (a, b) > (1, :x)", "ordered b :x"),
            ("UPDATE t SET a = 1, b = :x", "stored in b"),
            ("INSERT INTO t (a, b) VALUES (1, :x)", "stored in b"),
            ("INSERT INTO t VALUES (1, :x)", "stored at 1"),
            ("WITH w AS (SELECT :x) SELECT * FROM w", "selected"),
            ("SELECT 1 LIMIT :x", "other"),
        ];
        for (written, expected) in cases {
            assert_eq!(role(written), expected, "{written}");
        }
    }
}
