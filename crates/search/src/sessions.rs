//! The tool that each session used last, in this process.

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use hashlink::LruCache;
use reach_catalog::Caller;
use reach_core::{Context, locked};

/// Beyond this many sessions, the one that has gone longest without a call is forgotten.
const MAX_SESSIONS: usize = 40_000;

pub(crate) struct Sessions {
    keys: RandomState,
    last_tools: Mutex<LruCache<u64, String>>,
}

impl Default for Sessions {
    fn default() -> Self {
        Self { keys: RandomState::new(), last_tools: Mutex::new(LruCache::new(MAX_SESSIONS)) }
    }
}

impl Sessions {
    pub(crate) fn note(&self, caller: &Caller, context: &Context, tool: &str) {
        let Some(key) = self.key(caller, context) else { return };
        locked(&self.last_tools).insert(key, tool.to_owned());
    }

    pub(crate) fn last_tool(&self, caller: &Caller, context: &Context) -> Option<String> {
        let key = self.key(caller, context)?;
        locked(&self.last_tools).peek(&key).cloned()
    }

    /// A session is private to its caller and user.
    fn key(&self, caller: &Caller, context: &Context) -> Option<u64> {
        let user = context.user.as_ref().or(caller.identity.as_ref().map(|(user, _)| user));
        Some(self.keys.hash_one((&caller.name, user, context.session.as_ref()?)))
    }
}
