//! Reads how a document wants a parameter, or a field of a form, written as text.

use serde_json::Value;

use crate::document::flag;
use crate::{Layout, Place, Style};

/// The layout that an OpenAPI 3 document gives. A style that does not exist in `place` gives way to the default there.
pub(crate) fn layout_of(source: &Value, place: Place) -> Layout {
    let style = match (source["style"].as_str().unwrap_or_default(), place) {
        ("label", Place::Path) => Style::Label,
        ("matrix", Place::Path) => Style::Matrix,
        ("spaceDelimited", Place::Query) => Style::Delimited(' '),
        ("pipeDelimited", Place::Query) => Style::Delimited('|'),
        ("deepObject", Place::Query) => Style::DeepObject,
        _ => Layout::default_in(place).style,
    };
    let explode = flag(&source["explode"]).unwrap_or(style == Style::Form && source["style"] != "simple");
    let allow_reserved = place == Place::Query && flag(&source["allowReserved"]) == Some(true);
    Layout { style, explode, allow_reserved, ..Layout::default_in(place) }
}

/// The layout that a Swagger 2 document gives with `collectionFormat`.
pub(crate) fn swagger_layout(source: &Value, place: Place) -> Layout {
    let delimiter = |list: &Value| match list["collectionFormat"].as_str() {
        Some("ssv") => Some(' '),
        Some("tsv") => Some('\t'),
        Some("pipes") => Some('|'),
        _ => None,
    };
    let mut layout = Layout { explode: source["collectionFormat"] == "multi", ..Layout::default_in(place) };
    layout.style = delimiter(source).map_or(layout.style, Style::Delimited);
    let inner_lists = std::iter::successors(source.get("items"), |list| list.get("items"));
    for (slot, list) in layout.inner_delimiters.iter_mut().zip(inner_lists.take_while(|list| list["type"] == "array")) {
        *slot = Some(delimiter(list).unwrap_or(','));
    }
    layout
}
