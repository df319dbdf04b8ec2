//! Where a server is, and its sessions: one for each credential, opened at the first call and again after it ends.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use reach_catalog::Receptor;
use reach_core::text::duration;
use reach_core::{Code, Failure, Message, locked};
use tokio::time::{Instant, timeout_at};

use super::session::{Channel, Session};
use super::stdio::Pipe;
use crate::attempt::{Attempt, EXPLORING_TIME};
use crate::fault::Fault;
use crate::http::{Partial, Upstream};
use crate::masking::SecretMasker;
use crate::program::{OffLimits, Program};

const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// A program that has run for this long counts as well again.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Past this many users' sessions, all are forgotten and opened anew.
const MAX_SESSIONS: usize = 1000;

/// A session that is being opened, for which any number of calls can wait.
type Opening = Shared<BoxFuture<'static, Result<Arc<Session>, Fault>>>;

type Sessions = Mutex<HashMap<String, Slot>>;

/// The programs in use, by their digest, so that a reload of the settings does not restart one that has not changed.
static PROGRAMS: LazyLock<Mutex<HashMap<String, Weak<Sessions>>>> = LazyLock::new(Mutex::default);

pub(super) struct Server {
    pub(super) receptor: String,
    pub(super) place: Place,
    sessions: Arc<Sessions>,
}

#[derive(Clone)]
pub(super) enum Place {
    Http(Arc<Upstream>),
    Program(Arc<Program>),
}

struct Slot {
    opening: Opening,
    since: Instant,
    /// How long after `since` the program may be started again.
    pause: Duration,
    /// What the program was kept out of when it was started.
    off_limits: Option<OffLimits>,
}

impl Server {
    pub(super) fn read(receptor: &Receptor<'_>) -> Option<Self> {
        let id = receptor.id.to_owned();
        let fields = receptor.fields;
        match (fields.get("command"), fields.get("base_url")) {
            (Some(_), None) => {
                let program = Program::read(receptor, false);
                let mut programs = locked(&PROGRAMS);
                programs.retain(|_, sessions| sessions.strong_count() > 0);
                let known = programs.entry(format!("{} {}", program.digest(), receptor.limits.reply)).or_default();
                let sessions = known.upgrade().unwrap_or_default();
                *known = Arc::downgrade(&sessions);
                Some(Self { receptor: id, place: Place::Program(Arc::new(program)), sessions })
            }
            (None, Some(_)) => Some(Self {
                place: Place::Http(Arc::new(Partial::of(receptor).complete(&id)?)),
                receptor: id,
                sessions: Arc::default(),
            }),
            _ => fields.owner().error("an MCP server needs exactly one of `base_url` and `command`"),
        }
    }

    /// See [`Program::shortfall`].
    pub(super) fn shortfall(&self) -> Option<&'static str> {
        if let Place::Program(program) = &self.place { program.shortfall() } else { None }
    }

    pub(super) fn masker(&self) -> SecretMasker {
        match &self.place {
            Place::Http(upstream) => upstream.masker(),
            Place::Program(program) => program.masker.clone(),
        }
    }

    /// The session for the credential of `attempt`, which is opened unless it is open or on its way.
    pub(super) async fn session(&self, attempt: &Attempt) -> Result<Arc<Session>, Fault> {
        self.opening(attempt)?.await
    }

    fn opening(&self, attempt: &Attempt) -> Result<Opening, Fault> {
        let account = match &self.place {
            Place::Http(upstream) => upstream.account(&attempt.principal),
            Place::Program(_) => String::new(),
        };
        let off_limits = match &self.place {
            Place::Http(_) => None,
            Place::Program(program) => program.off_limits(),
        };
        let mut sessions = locked(&self.sessions);
        let pause = match (sessions.get(&account), &self.place) {
            // The settings have named another file since the program was started. It ends once its calls have.
            (Some(slot), _) if !slot.is_kept_out_of(off_limits) => Duration::ZERO,
            (Some(slot), _) if !slot.has_ended() => return Ok(slot.opening.clone()),
            (Some(ended), Place::Program(_)) => ended.next_pause(&self.receptor)?,
            _ => Duration::ZERO,
        };
        if sessions.len() >= MAX_SESSIONS {
            sessions.clear();
        }
        // A slow start goes on after this call has given up, so that a later one finds it done.
        let task = tokio::spawn(open(self.place.clone(), attempt.aside(EXPLORING_TIME)));
        let opened = task.map(|opened| opened.unwrap_or_else(|error| Err(Fault::Broken(error.to_string()))));
        let opening = opened.boxed().shared();
        sessions.insert(
            account,
            Slot { opening: opening.clone(), since: Instant::now(), pause, off_limits: off_limits.cloned() },
        );
        Ok(opening)
    }
}

impl Slot {
    fn is_kept_out_of(&self, wanted: Option<&OffLimits>) -> bool {
        wanted.is_none_or(|wanted| self.off_limits.as_ref().is_some_and(|present| present.covers(wanted)))
    }

    /// Whether its session could not be opened, or has ended since.
    fn has_ended(&self) -> bool {
        match self.opening.clone().now_or_never() {
            Some(Ok(session)) => session.has_ended(),
            Some(Err(_)) => true,
            None => false,
        }
    }

    /// The pause that follows the next start, unless it is too early for that.
    fn next_pause(&self, receptor: &str) -> Result<Duration, Failure> {
        match self.since.elapsed() {
            age if age < self.pause => Err(Failure::for_now(
                Code::Unreachable,
                Message::ProgramKeepsEnding { receptor: receptor.to_owned() },
                self.pause - age,
            )),
            age if age > 2 * LONGEST_PAUSE => Ok(FIRST_PAUSE),
            _ => Ok((self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE)),
        }
    }
}

async fn open(place: Place, mut attempt: Attempt) -> Result<Arc<Session>, Fault> {
    // A server over HTTP has nothing to start, so one that hangs is given up sooner.
    let end = if matches!(place, Place::Http(_)) { Instant::now() + attempt.bounds.timeout } else { attempt.end };
    attempt.end = end;
    let begin = || match &place {
        Place::Http(upstream) => Ok::<_, Fault>(Session::new(Channel::Http(upstream.clone()))),
        Place::Program(program) => Ok(Session::new(Channel::Stdio(Pipe::start(program, attempt.bounds.reply_bytes)?))),
    };
    let opening = async {
        let mut session = begin()?;
        match session.negotiate(&attempt).await {
            // Some older servers end at a first message that is not `initialize`.
            Err(Fault::Broken(_)) if matches!(place, Place::Program(_)) => {
                session = begin()?;
                session.shake_hands(&attempt).await?;
            }
            negotiated => negotiated?,
        }
        Ok(Arc::new(session))
    };
    let Ok(opened) = timeout_at(end, opening).await else {
        if matches!(place, Place::Program(_)) {
            let time = duration(EXPLORING_TIME);
            tracing::warn!("{}: the server was not ready within {time}, so it is ended", attempt.receptor);
        }
        return Err(Fault::Late);
    };
    opened
}
