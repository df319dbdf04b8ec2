//! Patterns that are written as JavaScript literals, such as `/^[a-z]+$/i`.

/// `written` without the slashes and flags of a literal, if it is one.
///
/// A pattern for paths can look the same. It then loses only its outer slashes, and refuses nothing more.
pub(crate) fn without_slashes(written: &str) -> String {
    let Some((inner, flags)) = written.strip_prefix('/').and_then(|rest| rest.rsplit_once('/')) else {
        return written.to_owned();
    };
    let is_anchored = inner.starts_with('^') || inner.ends_with('$');
    let is_one_piece = !inner.is_empty() && !inner.replace(r"\/", "").contains('/');
    let is_literal = flags.chars().all(|flag| "gimsu".contains(flag)) && (is_anchored || is_one_piece);
    if !is_literal {
        return written.to_owned();
    }
    match "ims".chars().filter(|flag| flags.contains(*flag)).collect::<String>().as_str() {
        "" => inner.to_owned(),
        modifiers => format!("(?{modifiers}:{inner})"),
    }
}
