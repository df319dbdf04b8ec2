//! One value in a settings file: its place, its declared shape, and the values inside it.
//!
//! A reader that finds a fault reports it and yields nothing, so that one pass finds every fault.

use std::fmt::Display;

use reach_core::json::pointer_step;
use reach_core::text::clip;
use serde_json::Value;

use crate::node::{Child, Node};
use crate::problem::{Place, Report};
use crate::{Fields, Severity, Shape};

/// One value in a settings file.
#[derive(Debug, Clone, Copy)]
pub struct Setting<'a> {
    node: &'a Node,
    shape: &'static Shape,
    name: &'a str,
    line: u64,
    report: &'a Report,
}

impl<'a> Setting<'a> {
    /// A whole file, whose faults go to `report`.
    pub(crate) fn root(node: &'a Node, shape: &'static Shape, report: &'a Report) -> Self {
        Self { node, shape, name: "", line: 1, report }
    }

    /// The key under which the value, or the list that holds it, stands.
    pub fn name(&self) -> &'a str {
        self.name
    }

    pub(crate) fn node(&self) -> &'a Node {
        self.node
    }

    pub(crate) fn shape(&self) -> &'static Shape {
        self.shape
    }

    /// Another tree in this one's place, whose faults go to the same report.
    pub(crate) fn with_node<'b>(&self, node: &'b Node) -> Setting<'b>
    where
        'a: 'b,
    {
        Setting { node, ..*self }
    }

    pub(crate) fn with_shape(&self, shape: &'static Shape) -> Self {
        Self { shape, ..*self }
    }

    pub(crate) fn place(&self) -> Place {
        self.report.place(self.line)
    }

    /// Reports an error here.
    pub fn report(&self, message: impl Display) {
        self.report.add(Severity::Error, Some(self.line), message.to_string());
    }

    /// Reports an error here, and yields nothing.
    pub fn error<T>(&self, message: impl Display) -> Option<T> {
        self.report(message);
        None
    }

    /// Reports a warning here.
    pub fn warn(&self, message: impl Display) {
        self.report.add(Severity::Warning, Some(self.line), message.to_string());
    }

    /// Reports that the value is not what is `wanted`, and yields nothing.
    pub fn must_be<T>(&self, wanted: impl Display) -> Option<T> {
        let found = match self.node {
            Node::Scalar(Value::Null) => "empty".to_owned(),
            Node::Scalar(value) => clip(&value.to_string(), 80),
            Node::List(_) => "a list".to_owned(),
            Node::Map(_) => "a map".to_owned(),
        };
        let subject = if self.name.is_empty() { "the file".to_owned() } else { format!("`{}`", self.name) };
        self.error(format!("{subject} must be {wanted}, but is {found}"))
    }

    /// The value as JSON.
    pub fn value(&self) -> Value {
        self.node.to_value()
    }

    /// Whether the value is a map.
    pub fn is_map(&self) -> bool {
        matches!(self.node, Node::Map(_))
    }

    /// The items of a list. A single value stands for a list of one.
    pub fn list(&self) -> Vec<Self> {
        let shape = self.shape.of_items();
        match self.node {
            Node::List(items) => items.iter().map(|item| self.child(item, shape)).collect(),
            Node::Scalar(Value::Null) => Vec::new(),
            _ => vec![self.with_shape(shape)],
        }
    }

    /// The members of a map whose keys the user chooses.
    pub fn entries(&self) -> Vec<Self> {
        self.members(self.shape.of_entries()).unwrap_or_default()
    }

    /// The members of a map whose keys are fixed.
    pub fn fields(&self) -> Option<Fields<'a>> {
        Some(Fields::new(*self, self.members(&Shape::Any)?))
    }

    /// The innermost value that exists on the way along a JSON Pointer.
    pub(crate) fn at(&self, pointer: &str) -> Self {
        let mut setting = *self;
        for step in pointer.split('/').skip(1) {
            let is_step = |member: &&Child| member.key.as_deref().is_some_and(|key| pointer_step(key) == step);
            let child = match setting.node {
                Node::Map(members) => members.iter().find(is_step),
                Node::List(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
                Node::Scalar(_) => None,
            };
            if let Some(child) = child {
                setting = setting.child(child, &Shape::Any);
            }
        }
        setting
    }

    fn members(&self, shape: &'static Shape) -> Option<Vec<Self>> {
        match self.node {
            Node::Map(members) => Some(members.iter().map(|member| self.child(member, shape)).collect()),
            Node::Scalar(Value::Null) => Some(Vec::new()),
            _ => self.must_be("a map of keys and values"),
        }
    }

    fn child(&self, child: &'a Child, shape: &'static Shape) -> Self {
        let name = child.key.as_deref().unwrap_or(self.name);
        Self { node: &child.node, shape, name, line: child.line, report: self.report }
    }
}
