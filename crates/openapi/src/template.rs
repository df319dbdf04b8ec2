//! Where on the wire each of an operation's arguments goes.

use std::collections::BTreeMap;
use std::fmt;

use http::Method;
use reach_core::text::pieces;

/// A method and a path with `{placeholders}`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Route {
    /// The HTTP method.
    pub method: Method,
    /// The path as written. Some documents add a `?query` or a `#fragment` to keep two paths apart.
    pub path: String,
}

impl Route {
    /// Whether the method promises to change nothing.
    pub fn reads(&self) -> bool {
        matches!(self.method, Method::GET | Method::HEAD)
    }

    /// The path proper, and the query that is written into it.
    pub fn split(&self) -> (&str, &str) {
        let target = self.path.split('#').next().unwrap_or_default();
        target.split_once('?').unwrap_or((target, ""))
    }

    /// The names of the placeholders in the path proper.
    pub fn placeholders(&self) -> Vec<&str> {
        pieces(self.split().0).into_iter().filter_map(|(_, name)| name).collect()
    }
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.method, self.path)
    }
}

/// How a call of one operation becomes a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template {
    /// The method and the path.
    pub route: Route,
    /// The arguments that go elsewhere than in the body.
    pub parameters: Vec<Parameter>,
    /// The body, if there can be one.
    pub body: Option<Body>,
    /// The media types that a reply is declared to have.
    pub accept: Vec<String>,
}

/// An argument that goes in the path, the query, a header or a cookie.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parameter {
    /// Its name among the arguments.
    pub argument: String,
    /// Its name on the wire.
    pub name: String,
    /// Where it goes.
    pub place: Place,
    /// How its value is written.
    pub layout: Layout,
}

/// A part of a request other than its body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are those of OpenAPI")]
pub enum Place {
    Path,
    Query,
    Header,
    Cookie,
}

impl Place {
    /// Every place, by its name in OpenAPI.
    pub const NAMED: [(&str, Self); 4] =
        [Self::Path.named(), Self::Query.named(), Self::Header.named(), Self::Cookie.named()];

    /// The name in OpenAPI.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Query => "query",
            Self::Header => "header",
            Self::Cookie => "cookie",
        }
    }

    /// Whether two names mean the same parameter here.
    pub(crate) fn same_name(self, one: &str, other: &str) -> bool {
        one == other || (self == Self::Header && one.eq_ignore_ascii_case(other))
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        Self::NAMED.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, place)| place)
    }

    const fn named(self) -> (&'static str, Self) {
        (self.as_str(), self)
    }
}

/// How a value is written as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// OpenAPI's `style`.
    pub style: Style,
    /// OpenAPI's `explode`.
    pub explode: bool,
    /// OpenAPI's `allowReserved`.
    pub allow_reserved: bool,
    /// Swagger's delimiters for lists within a list, from the outside in.
    pub inner_delimiters: [Option<char>; 3],
}

impl Layout {
    /// The layout that OpenAPI assumes in `place`.
    pub fn default_in(place: Place) -> Self {
        let is_form = matches!(place, Place::Query | Place::Cookie);
        Self {
            style: if is_form { Style::Form } else { Style::Simple },
            explode: is_form,
            allow_reserved: false,
            inner_delimiters: [None; 3],
        }
    }
}

/// OpenAPI's styles, with Swagger's delimiters and JSON content beside them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// `a,b`
    Simple,
    /// `.a.b`
    Label,
    /// `;name=a,b`
    Matrix,
    /// `name=a&name=b`
    Form,
    /// The items with a space, a tab or a pipe between them.
    Delimited(char),
    /// `name[member]=a`
    DeepObject,
    /// The value as JSON text.
    Json,
}

/// A request's body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Body {
    /// Its `Content-Type`.
    pub media_type: String,
    /// How its value becomes bytes.
    pub encoding: Encoding,
    /// Which arguments make up that value.
    pub source: Source,
    /// Whether it is sent even if no argument goes into it.
    pub required: bool,
    /// The fields of a form that are not written in the default way.
    pub fields: BTreeMap<String, Field>,
}

/// How a body's value becomes bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// As JSON.
    Json,
    /// As a URL-encoded form.
    Form,
    /// As one part per field.
    Multipart,
    /// The text itself.
    Text,
    /// The bytes of a file.
    Binary,
}

impl Encoding {
    /// The encoding of a body of `media_type`.
    pub fn of(media_type: &str) -> Self {
        let essence = media_type.split(';').next().unwrap_or_default().trim().to_lowercase();
        let (kind, subtype) = essence.split_once('/').unwrap_or(("", &essence));
        let syntax = subtype.rsplit('+').next().unwrap_or_default().trim_start_matches("x-");
        match (kind, syntax) {
            (_, "json") => Self::Json,
            (_, syntax) if syntax.starts_with("amz-json") => Self::Json,
            (_, "www-form-urlencoded") => Self::Form,
            ("multipart", _) => Self::Multipart,
            ("text", _)
            | (
                _,
                "xml" | "yaml" | "ndjson" | "jsonl" | "json-seq" | "graphql" | "sql" | "csv" | "javascript" | "jwt"
                | "toml",
            ) => Self::Text,
            _ => Self::Binary,
        }
    }
}

/// Which arguments make up a body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    /// This one is the body.
    Whole(String),
    /// All that are no parameters are its members. Some have another name there: the offered one, and that one.
    Rest(BTreeMap<String, String>),
}

/// How one field of a form is written.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Field {
    /// Its layout, if the document gives one.
    pub layout: Option<Layout>,
    /// The `Content-Type` of its part.
    pub media_type: Option<String>,
    /// Whether it holds a file, or a list of files.
    pub is_file: bool,
    /// Whether it takes plain text as well, so that only an object is a file.
    pub takes_text: bool,
}

/// Whether the gateway or HTTP itself decides this header, so that no argument may.
pub fn is_reserved_header(name: &str) -> bool {
    let reserved = "accept accept-encoding authorization connection content-encoding content-length content-type cookie \
        expect host idempotency-key keep-alive proxy-authorization proxy-connection te trailer transfer-encoding upgrade \
        x-http-method x-http-method-override x-method-override x-request-id";
    reserved.split(' ').any(|header| header.eq_ignore_ascii_case(name))
}
