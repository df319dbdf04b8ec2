//! The pages through which a user connects their own account at an upstream.
//!
//! A link can be passed on. So its page says for whom the account will be used, and only the
//! browser that agreed to that can come back with a code.

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use html_escape::encode_text;
use reach_core::Language;
use reach_engine::{Engine, EngineError};
use serde::Deserialize;

use crate::cookies;
use crate::http::Shared;

const COOKIE: &str = "reach_connect";

/// The query with which the upstream sends the user back.
#[derive(Deserialize)]
pub(crate) struct AuthorizationResponse {
    state: String,
    code: Option<String>,
}

/// Writes pages in the visitor's language.
#[derive(Clone, Copy)]
struct Pages(Language);

pub(crate) async fn ask(State(engine): Shared, Path(name): Path<String>, headers: HeaderMap) -> Response {
    let pages = Pages::of(&engine, &headers);
    let (ticket, receptor) = match engine.ticket(&name).await {
        Ok(found) => found,
        Err(error) => return pages.failure(&error),
    };
    let agent = ticket.principal.caller;
    let user = ticket.principal.user.unwrap_or_default();
    let text = pages.pick(
        format!("{agent} asks to use your account at {receptor} for the user “{user}”. Go on only if you are that user, and asked for this yourself."),
        format!("{agent} 请求代表用户“{user}”使用你在 {receptor} 的账号。只有当你就是该用户、且这是你本人发起的操作时，才请继续。"),
    );
    let form = pages.pick(
        r#"<form method="post"><button>Sign in</button></form>"#,
        r#"<form method="post"><button>登录</button></form>"#,
    );
    pages.page(StatusCode::OK, &text, form)
}

pub(crate) async fn proceed(State(engine): Shared, Path(name): Path<String>, headers: HeaderMap) -> Response {
    match engine.ticket(&name).await {
        Ok((ticket, _)) => {
            let cookie = cookies::set(&engine.catalog().settings, COOKIE, &name, "SameSite=Lax; Max-Age=600");
            ([cookie], Redirect::to(&ticket.authorize_url)).into_response()
        }
        Err(error) => Pages::of(&engine, &headers).failure(&error),
    }
}

pub(crate) async fn callback(
    State(engine): Shared,
    query: Result<Query<AuthorizationResponse>, QueryRejection>,
    headers: HeaderMap,
) -> Response {
    let pages = Pages::of(&engine, &headers);
    let own = query.ok().filter(|query| cookies::get(&headers, COOKIE) == Some(&query.state));
    let Some(Query(AuthorizationResponse { state, code })) = own else {
        let text = pages.pick(
            "This sign-in did not begin in this browser. Open the link that you were given again.",
            "此次登录不是从这个浏览器发起的。请重新打开你收到的链接。",
        );
        return pages.page(StatusCode::BAD_REQUEST, text, "");
    };
    let Some(code) = code else {
        let text = pages.pick(
            "The sign-in was refused or broken off, so nothing was connected.",
            "登录被拒绝或已取消，没有连接任何账号。",
        );
        return pages.page(StatusCode::BAD_REQUEST, text, "");
    };
    // This runs in a task of its own, so that closing the page cannot leave a code redeemed and its token unstored.
    let connected = tokio::spawn(async move { engine.connect(&state, &code).await }).await;
    if let Err(error) = connected.unwrap_or(Err(EngineError::NotFound)) {
        return pages.failure(&error);
    }
    let text = pages.pick(
        "Your account is connected. Go back to the conversation and ask again.",
        "账号已连接。请回到对话，再提一次请求。",
    );
    pages.page(StatusCode::OK, text, "")
}

impl Pages {
    fn of(engine: &Engine, headers: &HeaderMap) -> Self {
        let wanted =
            headers.get(header::ACCEPT_LANGUAGE).and_then(|value| value.to_str().ok()?.split([',', ';']).next());
        Self(wanted.map_or(engine.catalog().settings.language, Language::of))
    }

    fn pick<T>(self, english: T, chinese: T) -> T {
        self.0.pick(english, chinese)
    }

    fn failure(self, error: &EngineError) -> Response {
        let (status, chinese) = match error {
            EngineError::Unavailable(why) => {
                (StatusCode::SERVICE_UNAVAILABLE, format!("账号连接失败：{}", why.in_language(Language::Chinese)))
            }
            _ => (StatusCode::NOT_FOUND, "链接已使用或已过期。请再提一次请求，以获得新的链接。".to_owned()),
        };
        self.page(status, &self.pick(error.to_string(), chinese), "")
    }

    fn page(self, status: StatusCode, text: &str, markup: &'static str) -> Response {
        let language = self.pick("en", "zh");
        let title = self.pick("Connect your account", "连接你的账号");
        let text = encode_text(text);
        let headers = [
            (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
            (header::REFERRER_POLICY, "same-origin"),
            (header::CACHE_CONTROL, "no-store"),
        ];
        let head = format!(
            r#"<!doctype html><html lang="{language}"><meta name="viewport" content="width=device-width"><title>{title}</title>"#
        );
        (status, headers, Html(format!("{head}<h1>{title}</h1><p>{text}</p>{markup}</html>"))).into_response()
    }
}
