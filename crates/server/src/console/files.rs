//! The console's files, which are built into the binary.

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::problem::Problem;

#[derive(rust_embed::Embed)]
#[folder = "console"]
struct Files;

pub(super) async fn index(headers: HeaderMap) -> Result<Response, Problem> {
    other(Path("index.html".to_owned()), headers).await
}

pub(super) async fn other(Path(name): Path<String>, headers: HeaderMap) -> Result<Response, Problem> {
    let types = [(".html", "text/html"), (".js", "text/javascript"), (".css", "text/css"), (".svg", "image/svg+xml")];
    let not_found = || Problem::new(StatusCode::NOT_FOUND, "The console has no such file.");
    let (_, media_type) = types.into_iter().find(|(ending, _)| name.ends_with(ending)).ok_or_else(not_found)?;
    let file = Files::get(&name).ok_or_else(not_found)?;
    let tag = format!("\"{}\"", BASE64_STANDARD.encode(file.metadata.sha256_hash()));
    let is_cached = headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag);
    let headers = [
        (header::CONTENT_TYPE, format!("{media_type}; charset=utf-8")),
        (header::CACHE_CONTROL, "no-cache".to_owned()),
        (header::ETAG, tag),
    ];
    if is_cached {
        return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
    }
    Ok((headers, file.data).into_response())
}
