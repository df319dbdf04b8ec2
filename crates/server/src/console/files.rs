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
    let media_type = types.into_iter().find(|(ending, _)| name.ends_with(ending));
    let ((_, media_type), file) = media_type
        .zip(Files::get(&name))
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "The console has no such file."))?;
    let tag = format!("\"{}\"", BASE64_STANDARD.encode(file.metadata.sha256_hash()));
    let is_cached = headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag);
    let headers = [
        (header::CONTENT_TYPE, format!("{media_type}; charset=utf-8")),
        (header::CACHE_CONTROL, "no-cache".to_owned()),
        (header::ETAG, tag),
    ];
    Ok(if is_cached {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, file.data).into_response()
    })
}
