//! How held calls are decided: the `approval` of `reach.yaml`, but for its chains.

use std::time::Duration;

use crate::chains::{self, URGING, Urging};
use crate::channels::{self, Channel};
use crate::secret::Secrets;
use crate::{Fields, Key, Keys, Setting, Shape};

pub(crate) const KEYS: Keys = Keys::new(&[
    Key::new("expiry", Shape::DURATION, "How long a held call waits.").default("24h"),
    Key::new(
        "grants",
        Shape::Either(&[Shape::Only(false), Shape::Map(&GRANTS)]),
        "How far people can approve calls beforehand; `false` for not at all.",
    ),
    chains::KEY,
])
.including(&[&URGING, &channels::KEYS]);

const GRANTS: Keys = Keys::new(&[Key::new("longest", Shape::DURATION, "How long a grant can last.").default("7d")]);

/// How held calls are decided.
#[derive(Debug, Clone)]
pub struct Approving {
    /// How long a held call waits.
    pub expiry: Duration,
    /// What happens meanwhile, unless its chain says.
    pub urging: Urging,
    /// How long a grant can last, unless there are none.
    pub longest_grant: Option<Duration>,
    /// Where approvers are told that a call waits.
    pub channels: Vec<Channel>,
}

impl Approving {
    pub(crate) fn read(fields: &Fields<'_>, root: &Fields<'_>, secrets: &Secrets<'_>) -> Self {
        let roles: Vec<&str> = root.entries("roles").iter().map(Setting::name).collect();
        let read_longest = |grants: &Fields<'_>| grants.or_default("longest", |time| time.duration());
        Self {
            expiry: fields.or_default("expiry", |expiry| expiry.duration()),
            urging: Urging::read(fields, &roles),
            longest_grant: (!fields.is_off("grants")).then(|| fields.section_or_default("grants", read_longest)),
            channels: channels::read_all(fields, root, secrets),
        }
    }

    /// The channel that is called `name`.
    pub fn channel(&self, name: &str) -> Option<&Channel> {
        self.channels.iter().find(|channel| channel.name == name)
    }
}
