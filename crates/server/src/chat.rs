//! Where Slack and Feishu report that somebody has pressed a button in a notice.
//!
//! The platform's signature says who that was. From there on it is a decision like one in the console.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use reach_catalog::channels::{Channel, FeishuApp, Medium, People, SlackApp};
use reach_core::{Context, Language, Message, later};
use reach_engine::{Answer, Engine, EngineError};
use reach_notices::feishu::{self, Callback};
use reach_notices::{Press, Unbelieved, slack};
use serde_json::json;

use crate::connections::Connection;
use crate::http::Shared;
use crate::input;
use crate::problem::Problem;

/// Feishu shows an error unless it is answered within 3 s.
const FEISHU_PATIENCE: Duration = Duration::from_millis(2500);

/// A press in one channel.
struct Hearing {
    engine: Arc<Engine>,
    channel: String,
    language: Language,
    /// The name of whoever pressed, if the channel knows them.
    person: Option<String>,
    press: Press,
}

pub(crate) async fn hear(
    State(engine): Shared,
    name: Result<Path<String>, PathRejection>,
    request: Request,
) -> Result<Response, Problem> {
    let catalog = engine.catalog();
    let unknown = || Problem::new(StatusCode::NOT_FOUND, "There is no channel with buttons of this name.");
    let channel = name.ok().and_then(|Path(name)| catalog.settings.approving.channel(&name)).ok_or_else(unknown)?;
    let (head, body) = request.into_parts();
    let answer = match &channel.medium {
        Medium::SlackApp(app @ SlackApp { buttons: Some(buttons), .. }) => {
            let press = slack::read_press(buttons, &head.headers, &input::signed_body(body).await?, engine.now());
            if let Some(press) = press.map_err(refusal)? {
                // Slack wants its answer at once, and takes what follows through its API.
                tokio::spawn(Hearing::new(&engine, channel, &buttons.people, press).answer_in_slack(app.clone()));
            }
            StatusCode::OK.into_response()
        }
        Medium::FeishuApp(FeishuApp { buttons: Some(buttons), .. }) => {
            let callback =
                feishu::read_callback(buttons, &head.headers, &input::signed_body(body).await?, engine.now());
            let answer = match callback.map_err(refusal)? {
                Callback::Challenge(answer) => answer,
                Callback::Press(press) => Hearing::new(&engine, channel, &buttons.people, press).toast().await,
                Callback::Other => json!({}),
            };
            Json(answer).into_response()
        }
        _ => return Err(unknown()),
    };
    Connection::vouch_for(&head.extensions);
    Ok(answer)
}

fn refusal(why: Unbelieved) -> Problem {
    let detail = match why {
        Unbelieved::Forged => "This request is not signed with the channel's secret.",
        Unbelieved::Stale => "This request was signed more than 5 minutes from the gateway's time.",
    };
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}

impl Hearing {
    fn new(engine: &Arc<Engine>, channel: &Channel, people: &People, press: Press) -> Self {
        let language = channel.language.unwrap_or(engine.catalog().settings.language);
        Self {
            engine: engine.clone(),
            channel: channel.name.clone(),
            language,
            person: people.get(&press.user).cloned(),
            press,
        }
    }

    async fn answer_in_slack(self, app: SlackApp) {
        let Some(why) = self.objection().await else { return };
        if let Err(error) = slack::whisper(&app, &self.press.user, &why, &self.engine.catalog().settings.network).await
        {
            tracing::warn!("the channel {} did not take the answer to a press: {error}", self.channel);
        }
    }

    async fn toast(self) -> serde_json::Value {
        let taken = Message::PressTaken.in_language(self.language);
        let deciding = tokio::spawn(async move { self.objection().await });
        match tokio::time::timeout(FEISHU_PATIENCE, deciding).await {
            Ok(Ok(Some(why))) => feishu::toast(&why, true),
            _ => feishu::toast(&taken, false),
        }
    }

    /// Decides the call, and gives what to tell the person if that did not count.
    async fn objection(&self) -> Option<String> {
        self.decide().await.unwrap_or_else(|error| Some(error.worded(self.language)))
    }

    async fn decide(&self) -> Result<Option<String>, EngineError> {
        let Press { id, user, call_id, edition, verdict } = &self.press;
        // A press that was refused must not count later, when it is sent again and the call has moved on.
        if !self.engine.presses().note_once(id, later(self.engine.now(), 3 * Press::FRESH_FOR)).await? {
            return Ok(None);
        }
        let person = self.person.as_ref().and_then(|name| self.engine.catalog().caller(name).cloned());
        let person = person.ok_or_else(|| EngineError::Forbidden(Message::NotAPerson { id: user.clone() }))?;
        let context = Context { locale: Some(self.language.pick("en", "zh").to_owned()), ..Context::default() };
        let answer =
            Answer { edition: Some(*edition), channel: Some(self.channel.clone()), ..Answer::new(*verdict, context) };
        Ok(self.engine.decide(&person, call_id, answer).await?.not_counted)
    }
}
