//! What the tests of this crate share.

use std::path::Path;

use crate::problem::Report;
use crate::{Setting, Shape, document};

/// What `read` makes of `yaml` as a value of this `shape`, and the messages that it reports.
pub(crate) fn read<T>(yaml: &str, shape: &'static Shape, read: impl FnOnce(Setting<'_>) -> T) -> (T, Vec<String>) {
    let node = document::parse_yaml(yaml).unwrap();
    let report = Report::new(Path::new("test.yaml"));
    let value = read(Setting::root(&node, shape, &report));
    (value, report.take().into_iter().map(|problem| problem.message).collect())
}

/// What `reader` makes of `yaml`. It must report a fault exactly if it yields nothing.
pub(crate) fn value<T>(yaml: &str, shape: &'static Shape, reader: impl FnOnce(Setting<'_>) -> Option<T>) -> Option<T> {
    let (value, messages) = read(yaml, shape, reader);
    assert_eq!(value.is_some(), messages.is_empty(), "{yaml}: {messages:?}");
    value
}
