//! The tool that each session used last, in this process.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use reach_catalog::Caller;
use reach_core::{Context, locked};

/// When this many sessions have been noted, those from before them are forgotten.
const GENERATION: usize = 20_000;

#[derive(Default)]
pub(crate) struct Sessions {
    keys: RandomState,
    /// The present generation, and the one before it.
    last_tools: Mutex<[HashMap<u64, String>; 2]>,
}

impl Sessions {
    pub(crate) fn note(&self, caller: &Caller, context: &Context, tool: &str) {
        let Some(key) = self.key(caller, context) else { return };
        let [present, earlier] = &mut *locked(&self.last_tools);
        if present.len() >= GENERATION {
            *earlier = std::mem::take(present);
        }
        present.insert(key, tool.to_owned());
    }

    pub(crate) fn last_tool(&self, caller: &Caller, context: &Context) -> Option<String> {
        let key = self.key(caller, context)?;
        locked(&self.last_tools).iter().find_map(|tools| tools.get(&key)).cloned()
    }

    /// A session is private to its caller and user.
    fn key(&self, caller: &Caller, context: &Context) -> Option<u64> {
        let user = context.user.as_ref().or(caller.identity.as_ref().map(|(user, _)| user));
        Some(self.keys.hash_one((&caller.name, user, context.session.as_ref()?)))
    }
}
